/* SPDX-License-Identifier: BSD-2-Clause */
/* One way of making connections. It makes the calls; measure/connect/bench.c decides when, and times them. */
#pragma once

#include "config/connect.h"
#include "transport/transport.h"

#include <sys/socket.h>

/* What all the connections of one end have in common. */
struct conn_params {
	enum method method;
	bool dials;
	uint32_t count, depth, threads;
	uint32_t token; /* a request without it is refused */
	uint32_t resolve_ms, resolve_retries, retries;
	uint64_t timeout_ns;
	/* A family of 0 is no address. Each context adds the port that its counterpart listens on to @to. */
	struct sockaddr_storage from, to;
	/*
	 * NULL for cmtime. Its peer may not be ours, so nothing but rdma_cm's own messages crosses, any
	 * device will do, and the accepting end takes any peer.
	 */
	struct device *device;
	/* For an end that never reports: told of each of its own calls that fails. May be NULL. */
	void (*call_failed)(enum step step, const char *reason);
};

/* The private data of a request, big-endian. */
struct conn_private_data {
	uint32_t token, index;
};

/* The steps that a connection takes, in order. */
struct conn_steps {
	unsigned length;
	enum step steps[STEP_COUNT];
	unsigned awaited; /* a bit for each step that ends with an event rather than with its call */
};

static inline void conn_steps_add(struct conn_steps *sequence, enum step step, bool awaited)
{
	sequence->steps[sequence->length++] = step;
	sequence->awaited |= (unsigned)awaited << step;
}

/*
 * A connector's own type begins with this. Wherever there is a "reason", it is NULL for success,
 * and otherwise a stable word in static storage.
 */
struct connection {
	struct conn_ctx *ctx;
	uint32_t index; /* in its context */
};

/* What one thread's connections share. A connector's own type begins with this. */
struct conn_ctx {
	const struct conn_params *params;
	uint32_t first, count;
	int wake_fd;		       /* every wait must end when this is readable */
	struct address *ours, *theirs; /* a listener's port; with METHOD_MANUAL, the QPs */
	struct conn_steps sequence;    /* open() fills it in */
	struct error error;

	struct conn_worker *worker; /* for these three, which the caller sets */
	/* The event that ends @step has come. STEP_DISCONNECT may come unasked, and a failure at any time. */
	void (*on_event)(struct connection *connection, enum step step, const char *reason);
	/* The connection that a request is for, or NULL to refuse it. */
	struct connection *(*admit)(struct conn_ctx *ctx, const void *data, size_t bytes);
	/* Takes an admitted connection through its steps. */
	void (*begin)(struct connection *connection);
};

/* What a row says of how the connections were made. */
struct conn_facts {
	char provider[64];
	char qp_states[16]; /* who took the QPs through their states */
	struct opt_count gid_index;
	struct opt_count cm_resent; /* rdma_cm messages that the kernel sent again */
};

struct connector {
	size_t ctx_bytes, connection_bytes;
	/* How many descriptors the connections will need. Optional. */
	uint64_t (*files)(const struct conn_params *params);
	/* Fails into ctx->error, perhaps as "unsupported". The accepting end is then listening. */
	int (*open)(struct conn_ctx *ctx);
	/* Makes the call that begins @step, and returns a reason. */
	const char *(*start_step)(struct connection *connection, enum step step);
	/* Sleeps for at most @wait_ms until there are events, and passes them on. Fails into ctx->error. */
	int (*wait_events)(struct conn_ctx *ctx, int wait_ms);
	/* Frees whatever a connection holds, without waiting for the peer. Safe to repeat. */
	void (*release)(struct connection *connection);
	/* Fills in what applies of @facts, which come zeroed. Optional. */
	void (*report)(const struct conn_ctx *ctx, struct conn_facts *facts);
	/* Safe on a context that is half open. */
	void (*close)(struct conn_ctx *ctx);
};

extern const struct connector cm_connector, manual_connector;

/* Fails as "unsupported" if this machine has no rdma_cm. */
int cm_probe(struct error *err);

/* The reason for an errno value: a word for those that the network causes, or else its name. */
const char *reason_of(int cause);

/* Where a dialling context's connections go. */
struct sockaddr_storage conn_destination(const struct conn_ctx *ctx);

struct conn_private_data connection_private_data(const struct connection *connection);
