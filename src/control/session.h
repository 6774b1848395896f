/* SPDX-License-Identifier: BSD-2-Clause */
/* One end of a session between a client and a far end. docs/protocol.md has the messages. */
#pragma once

#include "control/channel.h"
#include "engine/test.h"
#include "host/path.h"

enum { PROTOCOL_OLDEST = 1, PROTOCOL_NEWEST = 1, DEFAULT_PORT = 18510 };

/* Taking a reading can delay a thread that shares the supervisor's CPU, so it is rare unless it is used. */
#define SO_FAR_OFTEN_NS (2 * SECOND)
#define SO_FAR_SELDOM_NS (60 * SECOND)

struct rail_pair {
	struct path path;
	unsigned numbers[2]; /* each end's place among its host's rails */
};

/* A rail of either end for which --device all found no partner. */
struct unpaired_rail {
	int end;
	unsigned number;
	const struct port *port;
	bool cut_off; /* its probes failed; otherwise no rail was left to face it */
	char why[400];
};

/* Large, and used by threads that may be abandoned, so it lives on the heap. */
struct session {
	struct supervisor supervisor;
	struct channel channel;
	char peer[160]; /* how messages name the other end */
	struct role role;
	uint64_t heartbeat_ns;
	uint64_t deadline_ns;	  /* a server's --max-time, or UNSET */
	uint64_t memory_check_ns; /* when its --max-memory is next checked */

	struct plan plan;
	struct inventory ours, theirs;
	bool with_verbs;
	bool fallback;			     /* the device is software that nobody asked for */
	unsigned pair_count, unpaired_count; /* the client's */
	struct rail_pair pairs[MAX_RAILS];
	struct unpaired_rail unpaired[2 * MAX_RAILS];
	struct node node;
	struct test_side *side; /* of the row in progress */
	/* What the leader of that row has measured so far, whichever end it is. It is renewed this often. */
	struct run_stats so_far;
	uint64_t so_far_every_ns, so_far_due_ns;
	uint64_t so_far_progress;	/* our end's, at that time */
	bool so_far_stale, so_far_news; /* a reading is to be added; the client has not looked since */
	/* Optional: how much of the trial in progress is done, or a negative number. */
	double (*fraction)(void *subject);
	void *fraction_subject;

	json_t *pending;  /* the peer's next message, not yet asked for */
	json_t *received; /* the last one that was asked for */
	bool owes_armed;  /* the leader waits to hear that our threads are running */
	bool told_stop;	  /* the peer knows that we were interrupted */
	bool peer_failed; /* the error came from it, so it need not be told */
	/*
	 * Both ends open devices and QPs at once, and one bad setting fails both. The peer's error then waits
	 * like any other message, so that the client names its own cause whichever end is the quicker.
	 */
	bool holds_error;
	json_t *waiting; /* the server's latest message that it is busy */
	/* Optional: called on every waking, to show progress. Returns when it wants the next call. */
	uint64_t (*tick)(void *context);
	/* The client's: called for each interval of a row, whichever end measured it. */
	void (*interval)(void *context, const struct run_stats *interval);
	void *tick_context;
};

/* The channel is still to be opened. NULL on failure. */
struct session *session_new(uint64_t timeout_ns, struct error *err);

/* For a command that only looks at this host. */
struct session *session_new_alone(const struct settings *settings, struct error *err);

/* Sets how often to speak, so that neither end's time-out is reached while both are well. */
void session_pace(struct session *session, uint64_t peer_timeout_ns);

/* END_NEAR or END_FAR. */
static inline int session_peer_end(const struct session *session)
{
	return session->role.dials ? END_FAR : END_NEAR;
}

/* Sends a message of @type with the keys of @body, which it takes over and which may be NULL. */
static inline void session_send(struct session *session, const char *type, json_t *body)
{
	channel_send(&session->channel, type, body);
}

/*
 * Waits for the peer's next message; with a @type, any other is an error. The session owns the message
 * until the next call. Returns NULL on failure, with @step in the error.
 */
json_t *session_receive(struct session *session, const char *type, const char *step, struct error *err);

/* A step that both ends take together: sends a message of @type, and waits for the peer's of that type. */
json_t *session_exchange(struct session *session, const char *type, json_t *body, const char *step,
			 struct error *err);

/*
 * Each end sends its @addresses or, if that is NULL, the reason in @unsupported. Afterwards @unsupported is
 * held if either end cannot run the test. Returns as session_receive() does.
 */
json_t *session_exchange_opened(struct session *session, json_t *addresses, struct error *unsupported,
				struct error *err);

/* Runs work that may block, and keeps the heartbeats going meanwhile. */
int session_run(struct session *session, struct task task, struct error *err);

/* Open session->node, or run one step of session->side, in that way. */
int session_open_node(struct session *session, struct error *err);
int session_side_step(struct session *session, enum side_step step, struct error *err);

int session_take_inventory(struct session *session, struct error *err);

/* Fails with the error in the peer's "error" @message. */
int session_peer_error(struct session *session, const json_t *message, struct error *err);

/* Gives the failure in @err its step and, if it happened on the path, the peer and the ports. */
void session_explain(struct session *session, struct error *err);

/* Takes over @stats as session->so_far, and from the far end sends it to the client. */
void session_set_so_far(struct session *session, struct run_stats *stats);

/* Closes and frees session->side, if there is one. */
void session_close_side(struct session *session);

/* Tells the peer of @err, if there is one and it is ours, and releases all but the session itself. */
void session_end(struct session *session, const struct error *err);

/* Returns false, and frees nothing, if a thread was abandoned: the process must then leave by _exit(). */
bool session_free(struct session *session);
