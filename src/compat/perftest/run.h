/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One end of one compatible command, from the control connection to the last row. The course is the
 * same whoever the peer is. What is said between its steps is a dialect: perftest's, or our own.
 */
#pragma once

#include "compat/perftest/line.h"
#include "compat/perftest/output.h"
#include "compat/perftest/relay.h"
#include "compat/perftest/rules.h"

enum { MULTICAST_QPN = 0xffffff };

/* What the sampler of a timed run keeps. */
struct timing {
	unsigned readings;
	bool measured; /* the window has closed, and the round holds its figures */
	uint64_t cpu_ns, wall_ns;
	/* A period's row waits for both ends' counts. */
	bool awaits_period;
	json_t *their_period;
};

/* A thread that is abandoned may still use it, so it must outlast the process. */
struct course {
	struct options options;
	struct extras extras;
	struct terms terms;
	struct sheet sheet;

	struct session *session;
	const struct dialect *dialect;
	struct relay *relay; /* with -R and -z */
	struct line line;    /* until the peer proves to be ours, and the session's channel takes over */
	struct in6_addr peer_ip;
	unsigned peer_version; /* perftest's, in hundredths; or the revision of an end of ours */

	/* For perftest's dialect. */
	enum record_form form;
	bool negotiated, wire_gbits;
	uint32_t peer_reads;

	struct round round;
	struct timing timing;
	struct task run;
	bool yields; /* the run in progress ends when the peer speaks */
};

struct dialect {
	/* Settles the terms and the path, and calls course_open(). */
	int (*agree)(struct course *course, struct error *err);
	/* Swaps the queues' addresses, and calls course_connect(). */
	int (*join)(struct course *course, struct error *err);
	int (*before_run)(struct course *course, struct error *err);
	/* Adds what the peer measured to the round. */
	int (*after_run)(struct course *course, struct error *err);
	int (*part)(struct course *course, struct error *err);
	/* Optional: gives the round the peer's figures for a period of an endless run, and prints it. */
	void (*share_period)(struct course *course);
	/* Optional: called on every waking of the supervisor. Returns true to be woken again at once. */
	bool (*tend)(struct course *course);
};

extern const struct dialect stock_dialect, kin_dialect;

/* Options, extras and terms are set and checked. Releases all but course->session. */
int course_run(struct course *course, struct error *err);

/* For the dialects. */
void course_place(struct course *course, const struct port *own, const struct port *peer,
		  const struct neighbour *neighbour);
int course_open(struct course *course, uint64_t page_bytes, struct error *err);
int course_step(struct course *course, enum end_step step, struct error *err);
int course_connect(struct course *course, struct error *err);
void course_print_round(struct course *course);

/* Takes in messages, uncounted, until the peer speaks or none has come for the time-out and @least_ns. */
int course_receive_on(struct course *course, uint64_t least_ns, struct error *err);

/* Takes over the terms that the peer governs, and says so if they replace any that were typed. */
int course_settle(struct course *course, const struct terms *theirs, bool we_govern, struct error *err);

/* In meet.c: makes the control connection, swaps versions and chooses the dialect. */
int course_meet(struct course *course, struct error *err);

static inline const struct shape *course_shape(const struct course *course)
{
	return &course->session->end->shape;
}

static inline bool course_dials(const struct course *course)
{
	return course->options.host;
}
