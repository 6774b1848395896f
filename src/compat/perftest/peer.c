/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends and receives on the control connection. */
#include "compat/perftest/peer.h"

#include "result/result.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static const char error_line[] = "{\"type\":\"error\"";

static void fill(struct perftest_peer *peer)
{
	if (peer->closed_ns || peer->used == sizeof peer->in)
		return;
	ssize_t count = recv(peer->fd, peer->in + peer->used, sizeof peer->in - peer->used, MSG_DONTWAIT);

	peer->used += MAX(count, 0);
	if (count > 0)
		peer->heard_ns = rdmm_monotonic_ns();
	else if (count == 0 || errno != EAGAIN)
		peer->closed_ns = rdmm_monotonic_ns();
}

static void drop(struct perftest_peer *peer, size_t count)
{
	peer->used -= count;
	memmove(peer->in, peer->in + count, peer->used);
}

static bool line_is_next(const struct perftest_peer *peer)
{
	return peer->extended && peer->used && peer->in[0] == '{';
}

bool peer_has_sent(const struct perftest_peer *peer)
{
	return peer->line || (peer->used && !line_is_next(peer));
}

/* Takes the lines that may come at any time, and the first other one. */
static int parse_lines(struct perftest_peer *peer, struct error *err)
{
	const uint8_t *end;

	while (!peer->line && line_is_next(peer) && (end = memchr(peer->in, '\n', peer->used))) {
		json_auto_t *line = json_loadb((char *)peer->in, end - peer->in, 0, NULL);

		drop(peer, end + 1 - peer->in);
		if (!line)
			return fail(err, "protocol", NULL, "%s sent a line that is not JSON",
				    peer->session->peer);
		if (message_is(line, "error"))
			return session_peer_error(peer->session, line, err);
		if (message_is(line, "period")) {
			json_decref(peer->period);
			peer->period = json_incref(line);
		} else if (!message_is(line, "alive")) {
			peer->line = json_incref(line);
		}
	}
	return 0;
}

/* The reason may wait behind messages that were not yet asked for. */
static int fail_closed(struct perftest_peer *peer, struct error *err)
{
	const uint8_t *reason = memmem(peer->in, peer->used, error_line, strlen(error_line));

	json_decrefp(&peer->line);
	drop(peer, reason ? (size_t)(reason - peer->in) : peer->used);
	if (parse_lines(peer, err))
		return -1;
	return fail(err, "peer_lost", "see what it printed, and give both ends the same command and options",
		    "%s closed the connection", peer->session->peer);
}

/* An end of ours sends heartbeats. perftest can be missed only while a message is due. */
static int check_alive(struct perftest_peer *peer, struct wake *wake, struct error *err)
{
	uint64_t timeout_ns = peer->session->supervisor.timeout_ns, now_ns = rdmm_monotonic_ns();
	uint64_t grace_ns = peer->may_close ? MIN(LAST_MESSAGE_NS, timeout_ns / 2) : 0;
	uint64_t lost_ns = peer->closed_ns ? peer->closed_ns + grace_ns : UNSET, silent_ns = UNSET;

	if (peer->extended && !peer->line)
		silent_ns = peer->heard_ns + timeout_ns;
	else if (peer->wanted_bytes && peer->limit_ns != UNSET)
		silent_ns = peer->asked_ns + peer->limit_ns;
	if (now_ns >= lost_ns)
		return fail_closed(peer, err);
	if (now_ns >= silent_ns)
		return fail(err, "peer_silent",
			    "check that it is running, with the same command and options; or raise --timeout",
			    "%s has not answered for %s", peer->session->peer,
			    show_ns((double)(peer->extended ? timeout_ns : peer->limit_ns)).text);
	wake->at_ns = MIN(wake->at_ns, MIN(lost_ns, silent_ns));
	return 0;
}

static int poll_peer(void *context, struct wake *wake, struct error *err)
{
	struct perftest_peer *peer = context;
	struct session *s = peer->session;

	fill(peer);
	if (parse_lines(peer, err))
		return -1;
	peer->on_wake(peer->context);
	if (peer_has_sent(peer) && (peer->wants_line || peer->wanted_bytes) &&
	    (peer->line || peer->used >= peer->wanted_bytes))
		return 1;
	if (peer->deferred_bytes && s->side->step == SIDE_RUN && side_is_running(s->side)) {
		peer_send(peer, peer->deferred, peer->deferred_bytes);
		peer->deferred_bytes = 0;
	}
	if (rdmm_monotonic_ns() >= peer->sent_ns + s->heartbeat_ns)
		peer_send_line(peer, "alive", NULL);
	if (peer->extended)
		wake->at_ns = MIN(wake->at_ns, peer->sent_ns + s->heartbeat_ns);
	if (!peer->closed_ns && peer->used < sizeof peer->in)
		wake->fds[0] = (struct pollfd){ peer->fd, POLLIN, 0 };
	return check_alive(peer, wake, err);
}

void peer_open(struct perftest_peer *peer, struct session *session, int fd)
{
	struct timeval limit = { (time_t)howmany(session->supervisor.timeout_ns, SECOND) };

	/* Only a long line can fill the socket, and then a send waits for the time-out at most. */
	fcntl(fd, F_SETFL, 0);
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
	peer->session = session;
	peer->fd = fd;
	peer->answers = !session->role.dials;
	session->supervisor.poll_peer = poll_peer;
	session->supervisor.driver = peer;
}

/* perftest reads each message with one call. A failure here shows in what is received next. */
void peer_send(struct perftest_peer *peer, const void *bytes, size_t count)
{
	send(peer->fd, bytes, count, MSG_NOSIGNAL);
	peer->sent_ns = rdmm_monotonic_ns();
}

static int fail_out_of_turn(const struct perftest_peer *peer, const char *step, struct error *err)
{
	error_set(err, "protocol", NULL, "%s sent a message out of turn", peer->session->peer);
	return error_in_step(err, step);
}

int peer_wait(struct perftest_peer *peer, size_t count, uint64_t least_ns, const char *step,
	      struct error *err)
{
	struct supervisor *supervisor = &peer->session->supervisor;

	peer->wanted_bytes = count;
	peer->asked_ns = rdmm_monotonic_ns();
	peer->limit_ns = MAX(supervisor->timeout_ns, least_ns);
	int rc = supervisor_wait(supervisor, step, err);

	peer->wanted_bytes = 0;
	return !rc && peer->line ? fail_out_of_turn(peer, step, err) : rc;
}

int peer_receive(struct perftest_peer *peer, void *bytes, size_t count, uint64_t least_ns, const char *step,
		 struct error *err)
{
	if (peer_wait(peer, count, least_ns, step, err))
		return -1;
	memcpy(bytes, peer->in, count);
	drop(peer, count);
	return 0;
}

int peer_swap(struct perftest_peer *peer, const void *ours, void *theirs, size_t count, uint64_t least_ns,
	      const char *step, struct error *err)
{
	if (!peer->answers)
		peer_send(peer, ours, count);
	if (peer_receive(peer, theirs, count, least_ns, step, err))
		return -1;
	if (peer->answers)
		peer_send(peer, ours, count);
	return 0;
}

void peer_send_line(struct perftest_peer *peer, const char *type, json_t *body)
{
	json_auto_t *line = json_pack("{ss}", "type", type);

	json_object_update_new(line, body);
	char *text = peer->extended ? json_dumps(line, JSON_COMPACT | RESULT_JSON_FLAGS) : NULL;

	if (!text)
		return;
	size_t length = strlen(text);

	text[length] = '\n';
	peer_send(peer, text, length + 1);
	free(text);
}

json_t *peer_receive_line(struct perftest_peer *peer, const char *type, const char *step, struct error *err)
{
	peer->wants_line = true;
	int rc = supervisor_wait(&peer->session->supervisor, step, err);
	json_auto_t *line = peer->line;

	peer->wants_line = false;
	peer->line = NULL;
	if (rc || (!message_is(line, type) && fail_out_of_turn(peer, step, err)))
		return NULL;
	return json_incref(line);
}

/* In turns, since a line may be longer than the sockets hold. */
json_t *peer_swap_lines(struct perftest_peer *peer, const char *type, json_t *body, const char *step,
			struct error *err)
{
	json_auto_t *ours = body;

	if (!peer->answers)
		peer_send_line(peer, type, json_incref(ours));
	json_t *theirs = peer_receive_line(peer, type, step, err);

	if (theirs && peer->answers)
		peer_send_line(peer, type, json_incref(ours));
	return theirs;
}

void peer_send_error(struct perftest_peer *peer, const struct error *err)
{
	uint64_t until_ns = rdmm_monotonic_ns() + HANG_UP_NS;

	if (!peer->extended || peer->session->peer_failed)
		return;
	peer_send_line(peer, "error", json_pack("{so}", "error", error_to_json(err)));
	shutdown(peer->fd, SHUT_WR);
	while (!peer->closed_ns && rdmm_monotonic_ns() < until_ns &&
	       poll(&(struct pollfd){ peer->fd, POLLIN, 0 }, 1, HANG_UP_NS / MILLISECOND) > 0) {
		peer->used = 0;
		fill(peer);
	}
}

/* Input that is left unread would turn the close into a reset. */
void peer_close(struct perftest_peer *peer)
{
	peer->used = 0;
	fill(peer);
	close(peer->fd);
	json_decref(peer->line);
	json_decref(peer->period);
}
