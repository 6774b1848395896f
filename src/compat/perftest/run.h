/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One end of one compatible command, from the control connection to the last row. The run is the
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
struct perftest_run {
	struct options options;
	struct extras extras;
	struct perftest_params params;
	struct perftest_output output;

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
	struct task task;
	bool yields; /* the run in progress ends when the peer speaks */
};

struct dialect {
	/* Settles the parameters and the path, and calls run_open(). */
	int (*agree)(struct perftest_run *run, struct error *err);
	/* Swaps the queues' addresses, and calls run_connect(). */
	int (*join)(struct perftest_run *run, struct error *err);
	int (*before_run)(struct perftest_run *run, struct error *err);
	/* Adds what the peer measured to the round. */
	int (*after_run)(struct perftest_run *run, struct error *err);
	int (*part)(struct perftest_run *run, struct error *err);
	/* Optional: gives the round the peer's figures for a period of an endless run, and prints it. */
	void (*share_period)(struct perftest_run *run);
	/* Optional: called on every waking of the supervisor. Returns true to be woken again at once. */
	bool (*tend)(struct perftest_run *run);
};

extern const struct dialect stock_dialect, kin_dialect;

/* Options, extras and parameters are set and checked. Releases all but run->session. */
int perftest_run(struct perftest_run *run, struct error *err);

/* For the dialects. */
void run_place(struct perftest_run *run, const struct port *own, const struct port *peer,
	       const struct neighbour *neighbour);
int run_open(struct perftest_run *run, uint64_t page_bytes, struct error *err);
int run_step(struct perftest_run *run, enum side_step step, struct error *err);
int run_connect(struct perftest_run *run, struct error *err);
void run_print_round(struct perftest_run *run);

/* Takes in messages, uncounted, until the peer speaks or none has come for the time-out and @least_ns. */
int run_receive_on(struct perftest_run *run, uint64_t least_ns, struct error *err);

/* Takes over the parameters that the peer governs, and says so if they replace any that were typed. */
int run_agree_params(struct perftest_run *run, const struct perftest_params *theirs, bool we_govern,
		     struct error *err);

/* In meet.c: makes the control connection, swaps versions and chooses the dialect. */
int run_meet(struct perftest_run *run, struct error *err);

static inline const struct test_config *run_config(const struct perftest_run *run)
{
	return &run->session->side->cfg;
}

static inline bool run_dials(const struct perftest_run *run)
{
	return run->options.host;
}
