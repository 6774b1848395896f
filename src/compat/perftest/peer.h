/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sends and receives on the control connection. perftest's messages have known lengths and take turns.
 * Between two ends of ours, lines of JSON may come between them; no message of perftest's begins with '{'.
 */
#pragma once

#include "compat/perftest/wire.h"
#include "control/session.h"

/* What is still to come of a run that the peer has finished is already on its way. */
#define LAST_MESSAGE_NS SECOND

struct perftest_peer {
	struct session *session;
	int fd;	       /* owned, or -1 */
	bool extended; /* its version has our marker */
	bool answers;  /* in each swap, this end sends second */
	/* Called on every waking of the supervisor. */
	void (*on_wake)(void *context);
	void *context;

	json_t *line;	/* the next line, not yet asked for */
	json_t *period; /* the last line of that type, which may come at any time */
	bool wants_line;
	size_t wanted_bytes;
	uint64_t limit_ns, asked_ns; /* of the wait for those */
	uint64_t heard_ns, sent_ns;
	uint64_t closed_ns; /* when the peer closed, or 0 */
	bool may_close;	    /* it does so without a message when its run is over */

	uint8_t deferred[BLOCK_BYTES]; /* to be sent as soon as our threads are running */
	size_t deferred_bytes;
	size_t used;
	uint8_t in[MIB];
};

/* Has the session's supervisor watch @fd. */
void peer_open(struct perftest_peer *peer, struct session *session, int fd);

void peer_send(struct perftest_peer *peer, const void *bytes, size_t count);

/* Waits until peer->in holds @count bytes: for the time-out, or @least_ns if that is longer. */
int peer_wait(struct perftest_peer *peer, size_t count, uint64_t least_ns, const char *step,
	      struct error *err);

/* Waits for @count bytes, and moves them to @bytes. */
int peer_receive(struct perftest_peer *peer, void *bytes, size_t count, uint64_t least_ns, const char *step,
		 struct error *err);

/* Sends @ours and receives as many bytes into @theirs, in this end's order. */
int peer_swap(struct perftest_peer *peer, const void *ours, void *theirs, size_t count, uint64_t least_ns,
	      const char *step, struct error *err);

/* Sends a line of @type with the keys of @body, which it takes over. Does nothing unless peer->extended. */
void peer_send_line(struct perftest_peer *peer, const char *type, json_t *body);

/* Waits for a line of @type, which the caller then owns. NULL on failure. */
json_t *peer_receive_line(struct perftest_peer *peer, const char *type, const char *step, struct error *err);

/* Both of those, in this end's order. */
json_t *peer_swap_lines(struct perftest_peer *peer, const char *type, json_t *body, const char *step,
			struct error *err);

/* Whether a message or a line waits to be received. */
bool peer_has_sent(const struct perftest_peer *peer);

/* Tells an end of ours of @err, and gives it time to hear. */
void peer_send_error(struct perftest_peer *peer, const struct error *err);

void peer_close(struct perftest_peer *peer);
