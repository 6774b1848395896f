/* SPDX-License-Identifier: BSD-2-Clause */
/* The control connection as perftest uses it: messages of known length, and the dialling end speaks first. */
#pragma once

#include "compat/perftest/wire.h"
#include "control/session.h"

struct line {
	struct session *session;
	int fd; /* owned, or -1 */
	uint8_t in[2 * MESSAGE_ROOM];
	size_t used, wanted;
	uint64_t patience_ns, asked_ns; /* of the wait in progress */
	uint64_t ended_ns;		/* when the peer closed, or 0 */
	bool may_close;			/* the peer leaves without a word when its run is over */
	uint64_t run_ends_ns;		/* when a timed run is to be over */

	uint8_t owed[MESSAGE_ROOM]; /* to be sent as soon as our threads are running */
	size_t owed_bytes;
};

/* Has the session's supervisor attend to @fd. */
void line_open(struct line *line, struct session *session, int fd);

void line_send(struct line *line, const void *bytes, size_t count);

/* Waits until line->in holds @count bytes: for the time-out, or @least_ns if that is longer. */
int line_await(struct line *line, size_t count, uint64_t least_ns, const char *step, struct error *err);

/* Moves the first @count bytes of line->in to @bytes. */
void line_take(struct line *line, void *bytes, size_t count);

/* Sends @ours and takes as many bytes into @theirs, in the order of this end's role. */
int line_swap(struct line *line, const void *ours, void *theirs, size_t count, uint64_t least_ns,
	      const char *step, struct error *err);

/* For a timed run that no message ends: fails if the peer left, or stopped, well before its time. */
int line_check_stayed(const struct line *line, struct error *err);

void line_close(struct line *line);
