/* SPDX-License-Identifier: BSD-2-Clause */
/* One way of making connections. It makes the calls; measure/connect/bench.c decides when, and times them. */
#pragma once

#include "config/connect.h"
#include "transport/transport.h"

#include <sys/socket.h>

/* What all the connections of one end have in common. */
struct terms {
	enum method method;
	bool dials;
	uint32_t count, depth, threads;
	uint32_t token; /* a request without it is refused */
	uint32_t resolve_ms, resolve_retries, retries;
	uint64_t timeout_ns;
	/* A family of 0 is no address. Each hub adds the port that its counterpart listens on to @to. */
	struct sockaddr_storage from, to;
	/*
	 * NULL for cmtime. Its peer may not be ours, so nothing but rdma_cm's own messages crosses, any
	 * device will do, and the accepting end takes all comers.
	 */
	struct device *device;
	/* For an end that never reports: told of each of its own calls that fails. May be NULL. */
	void (*call_failed)(enum step step, const char *reason);
};

/* The private data of a request, big-endian. */
struct calling_card {
	uint32_t token, index;
};

/* The steps that a connection takes, in order. */
struct course {
	unsigned length;
	enum step steps[STEP_COUNT];
	unsigned awaited; /* a bit for each step that ends with an event rather than with its call */
};

static inline void course_add(struct course *course, enum step step, bool awaited)
{
	course->steps[course->length++] = step;
	course->awaited |= (unsigned)awaited << step;
}

/*
 * A connector's own type begins with this. Wherever there is a "reason", it is NULL for success,
 * and otherwise a stable word in static storage.
 */
struct connection {
	struct hub *hub;
	uint32_t index; /* in its hub */
};

/* What one thread's connections share. A connector's own type begins with this. */
struct hub {
	const struct terms *terms;
	uint32_t first, count;
	int wake_fd;		       /* every wait must end when this is readable */
	struct address *ours, *theirs; /* a listener's port; with METHOD_MANUAL, the queue pairs */
	struct course course;	       /* open() fills it in */
	struct error error;

	struct crew *crew; /* the engine's, for these three */
	/* The event that ends @step has come. STEP_DISCONNECT may come unasked, and a failure at any time. */
	void (*heard)(struct connection *connection, enum step step, const char *reason);
	/* The connection that a request is for, or NULL to refuse it. */
	struct connection *(*admit)(struct hub *hub, const void *data, size_t bytes);
	/* Takes an admitted connection through its steps. */
	void (*begin)(struct connection *connection);
};

struct connector {
	size_t hub_bytes, connection_bytes;
	/* How many descriptors the connections will need. Optional. */
	uint64_t (*files)(const struct terms *terms);
	/* Fails into hub->error, perhaps as "unsupported". The accepting end is then listening. */
	int (*open)(struct hub *hub);
	/* Makes the call that begins @step, and returns a reason. */
	const char *(*take)(struct connection *connection, enum step step);
	/* Sleeps for at most @wait_ms until there are events, and passes them on. Fails into hub->error. */
	int (*listen)(struct hub *hub, int wait_ms);
	/* Frees whatever a connection holds, without waiting for the peer. Safe to repeat. */
	void (*release)(struct connection *connection);
	/* Adds the settings that were in effect, and any figures for the total's row. Optional. */
	void (*report)(const struct hub *hub, json_t *settings, json_t *figures);
	/* Safe on a hub that is half open. */
	void (*close)(struct hub *hub);
};

extern const struct connector cm_connector, manual_connector;

/* Fails as "unsupported" if this machine has no rdma_cm. */
int cm_probe(struct error *err);

/* The reason for an errno value: a word for those that the network causes, or else its name. */
const char *reason_of(int cause);

/* Where a dialling hub's connections go. */
struct sockaddr_storage hub_destination(const struct hub *hub);

struct calling_card connection_card(const struct connection *connection);
