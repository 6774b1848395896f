/* SPDX-License-Identifier: BSD-2-Clause */
/* A stream of JSON objects, one a line. */
#include "control/channel.h"

#include "host/process.h"
#include "result/result.h"
#include "util/quantity.h"
#include "util/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { READ_BYTES = 65536 };

void channel_open(struct channel *channel, int in_fd, int out_fd, size_t limit)
{
	uint64_t now_ns = rdmm_monotonic_ns();

	*channel = (struct channel){ in_fd, out_fd, limit, .heard_ns = now_ns, .spoke_ns = now_ns };
	fcntl(in_fd, F_SETFL, O_NONBLOCK);
	fcntl(out_fd, F_SETFL, O_NONBLOCK);
}

/* A failed write is not reported: the peer's last message, or its silence, say more. */
static void flush(struct channel *channel)
{
	ssize_t written =
		channel->out.used ? write(channel->out_fd, channel->out.data, channel->out.used) : 0;

	if (written > 0)
		bytes_drop(&channel->out, written);
	else if (written < 0 && errno != EAGAIN)
		channel->out.used = 0;
}

void channel_send(struct channel *channel, const char *type, json_t *body)
{
	json_auto_t *message = message_new(type, body);

	bytes_append_json(&channel->out, message, RESULT_JSON_FLAGS);
	bytes_append(&channel->out, "\n", 1);
	channel->spoke_ns = rdmm_monotonic_ns();
	flush(channel);
}

void channel_send_error(struct channel *channel, const struct error *err)
{
	channel_send(channel, "error", json_pack("{so}", "error", error_to_json(err)));
}

static bool fill(struct channel *channel)
{
	struct bytes *in = &channel->in;

	if (channel->ended)
		return false;
	bytes_make_room(in, READ_BYTES);
	ssize_t count = read(channel->in_fd, in->data + in->used, READ_BYTES);

	channel->ended = count == 0 || (count < 0 && errno != EAGAIN);
	in->used += MAX(count, 0);
	if (count > 0)
		channel->heard_ns = rdmm_monotonic_ns();
	return count > 0;
}

static int fail_not_protocol(const struct channel *channel, struct error *err)
{
	return fail(err, "protocol", "check the port",
		    "sent something that is not rdmameter's protocol: '%.*s'", (int)MIN(channel->in.used, 40),
		    channel->in.data);
}

int channel_receive(struct channel *channel, json_t **message, struct error *err)
{
	struct bytes *in = &channel->in;
	const char *end = NULL;

	flush(channel);
	while (!end) {
		if (in->used && in->data[0] != '{')
			return fail_not_protocol(channel, err);
		if (in->used > channel->scanned)
			end = memchr(in->data + channel->scanned, '\n', in->used - channel->scanned);
		channel->scanned = end ? (size_t)(end - in->data) : in->used;
		if (channel->scanned > channel->limit)
			return fail(err, "protocol", NULL, "sent a message of more than %s",
				    show_bytes(channel->limit).text);
		if (!end && !fill(channel))
			return channel->ended ? fail(err, "peer_lost", NULL, "closed the connection") : 0;
	}
	*message = json_loadb(in->data, channel->scanned, 0, NULL);
	if (!*text_at(*message, "type")) {
		json_decref(*message);
		*message = NULL;
		return fail_not_protocol(channel, err);
	}
	bytes_drop(in, channel->scanned + 1);
	channel->scanned = 0;
	return 1;
}

static const char *find_first_message(const struct bytes *in)
{
	static const char *const starts[] = { "{\"type\":\"alive\"", "{\"type\":\"welcome\"",
					      "{\"type\":\"error\",\"error\":{" };
	const char *first = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		const char *found = memmem(in->data, in->used, starts[i], strlen(starts[i]));

		if (found && (!first || found < first))
			first = found;
	}
	return first;
}

static void copy_last_line(const struct bytes *in, char *line, size_t room)
{
	size_t end = in->used;

	while (end && isspace((unsigned char)in->data[end - 1]))
		end--;
	const char *newline = memrchr(in->data, '\n', end), *start = newline ? newline + 1 : in->data;

	snprintf(line, room, "%.*s", (int)(in->data + end - start), start);
}

bool channel_skip_to_first(struct channel *channel, char *skipped, size_t room)
{
	enum { KEPT_BYTES = 256 }; /* the message may be half here */
	struct bytes *in = &channel->in;

	flush(channel);
	if (!fill(channel))
		return false;
	const char *first = find_first_message(in);

	if (first) {
		bytes_drop(in, first - in->data);
		return true;
	}
	copy_last_line(in, skipped, room);
	bytes_drop(in, in->used - MIN(in->used, KEPT_BYTES));
	return false;
}

void channel_wants(const struct channel *channel, struct pollfd fds[2])
{
	fds[0] = (struct pollfd){ channel->ended ? -1 : channel->in_fd, POLLIN, 0 };
	fds[1] = (struct pollfd){ channel->out.used ? channel->out_fd : -1, POLLOUT, 0 };
}

/* Closing a socket with input unread resets it, which can destroy our last message on its way. */
static void linger(struct channel *channel, uint64_t until_ns)
{
	struct pollfd fds[2];

	for (uint64_t now_ns; !channel->ended && (now_ns = rdmm_monotonic_ns()) < until_ns;) {
		flush(channel);
		if (!channel->out.used && shutdown(channel->out_fd, SHUT_WR) && errno == ENOTSOCK)
			return;
		channel_wants(channel, fds);
		poll(fds, 2, (int)((until_ns - now_ns) / MILLISECOND) + 1);
		channel->in.used = 0;
		fill(channel);
	}
}

void channel_close(struct channel *channel, uint64_t wait_ns)
{
	if (!channel->limit)
		return;
	linger(channel, rdmm_monotonic_ns() + wait_ns);
	close(channel->in_fd);
	if (channel->out_fd != channel->in_fd)
		close(channel->out_fd);
	free(channel->in.data);
	free(channel->out.data);
	*channel = (struct channel){ 0 };
}

json_t *message_new(const char *type, json_t *body)
{
	json_t *message = json_pack("{ss}", "type", type);

	json_object_update_new(message, body);
	return message;
}

bool message_is(const json_t *message, const char *type)
{
	return strcmp(text_at(message, "type"), type) == 0;
}
