/* SPDX-License-Identifier: BSD-2-Clause */
/* A stream of JSON objects, one a line, that never blocks. Each object has a "type". */
#pragma once

#include "util/bytes.h"
#include "util/error.h"

#include <poll.h>

/* An unknown client's first message is small; later ones hold the addresses of up to 65536 QPs. */
#define FIRST_MESSAGE_BYTES (64 * KIB)
#define MESSAGE_BYTES (8 * MIB)
#define HANG_UP_NS (200 * MILLISECOND) /* for the peer to take an error before the channel closes */

struct channel {
	int in_fd, out_fd; /* owned; the same for a socket */
	size_t limit;	   /* of one message from the peer */
	struct bytes in, out;
	size_t scanned; /* of @in, without finding the end of a line */
	bool ended;	/* nothing more will come */
	uint64_t heard_ns, spoke_ns;
};

void channel_open(struct channel *channel, int in_fd, int out_fd, size_t limit);

/* Sends message_new(@type, @body). */
void channel_send(struct channel *channel, const char *type, json_t *body);

void channel_send_error(struct channel *channel, const struct error *err);

/* Moves what bytes it can. Returns 1 with the next message, 0 if there is none yet, or -1. */
int channel_receive(struct channel *channel, json_t **message, struct error *err);

/*
 * Drops what has come before the peer's first message, such as a login script's output, and keeps the last
 * line of that in @skipped. Returns whether the message has begun.
 */
bool channel_skip_to_first(struct channel *channel, char *skipped, size_t room);

/* The descriptors to wait on before calling channel_receive() again. */
void channel_wants(const struct channel *channel, struct pollfd fds[2]);

/* Waits up to @wait_ns for the peer to take what was sent and to hang up. Safe to repeat. */
void channel_close(struct channel *channel, uint64_t wait_ns);

/* A message of @type with the keys of @body, which it takes over and which may be NULL. */
json_t *message_new(const char *type, json_t *body);
bool message_is(const json_t *message, const char *type);
