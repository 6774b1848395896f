/* SPDX-License-Identifier: BSD-2-Clause */
/* The control connection as perftest uses it. */
#include "compat/perftest/line.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* What is still to come of a run that the peer has finished is already on its way. */
#define LAST_MESSAGE_NS SECOND

static void fill(struct line *line)
{
	if (line->ended_ns || line->used == sizeof line->in)
		return;
	ssize_t count = read(line->fd, line->in + line->used, sizeof line->in - line->used);

	line->used += MAX(count, 0);
	if (count == 0 || (count < 0 && errno != EAGAIN))
		line->ended_ns = rdmm_monotonic_ns();
}

static int check_peer(const struct line *line, struct wake *wake, struct error *err)
{
	const struct session *s = line->session;
	uint64_t grace_ns = line->may_close ? MIN(LAST_MESSAGE_NS, s->supervisor.timeout_ns / 2) : 0;
	uint64_t lost_ns = line->ended_ns ? line->ended_ns + grace_ns : UNSET;
	uint64_t silent_ns =
		line->wanted && line->patience_ns != UNSET ? line->asked_ns + line->patience_ns : UNSET;
	uint64_t now_ns = rdmm_monotonic_ns();

	if (now_ns >= lost_ns)
		return fail(err, "peer_lost",
			    "see what it printed, and give both ends the same command and options",
			    "%s closed the connection", s->peer);
	if (now_ns >= silent_ns)
		return fail(err, "peer_silent",
			    "check that it is running, with the same options; or raise --timeout",
			    "%s has not answered for %s", s->peer, show_ns((double)line->patience_ns).text);
	wake->at_ns = MIN(wake->at_ns, MIN(lost_ns, silent_ns));
	return 0;
}

static int attend(void *driver, struct wake *wake, struct error *err)
{
	struct line *line = driver;
	struct session *s = line->session;

	fill(line);
	if (line->wanted && line->used >= line->wanted)
		return 1;
	if (line->owed_bytes && s->side->step == SIDE_RUN && side_is_running(s->side)) {
		line_send(line, line->owed, line->owed_bytes);
		line->owed_bytes = 0;
	}
	if (!line->ended_ns && line->used < sizeof line->in)
		wake->fds[0] = (struct pollfd){ line->fd, POLLIN, 0 };
	if (s->tick)
		s->tick(s->tick_context);
	return check_peer(line, wake, err);
}

void line_open(struct line *line, struct session *session, int fd)
{
	*line = (struct line){ session, fd };
	session->supervisor.attend = attend;
	session->supervisor.driver = line;
}

/* perftest reads each message with one call. Ours are small and take turns, so one write takes them whole. */
void line_send(struct line *line, const void *bytes, size_t count)
{
	if (write(line->fd, bytes, count) != (ssize_t)count && !line->ended_ns)
		line->ended_ns = rdmm_monotonic_ns();
}

int line_await(struct line *line, size_t count, uint64_t least_ns, const char *step, struct error *err)
{
	struct supervisor *supervisor = &line->session->supervisor;

	line->wanted = count;
	line->asked_ns = rdmm_monotonic_ns();
	line->patience_ns = MAX(supervisor->timeout_ns, least_ns);
	int rc = supervisor_wait(supervisor, step, err);

	line->wanted = 0;
	return rc;
}

void line_take(struct line *line, void *bytes, size_t count)
{
	memcpy(bytes, line->in, count);
	line->used -= count;
	memmove(line->in, line->in + count, line->used);
}

int line_swap(struct line *line, const void *ours, void *theirs, size_t count, uint64_t least_ns,
	      const char *step, struct error *err)
{
	if (line->session->role.dials)
		line_send(line, ours, count);
	if (line_await(line, count, least_ns, step, err))
		return -1;
	line_take(line, theirs, count);
	if (!line->session->role.dials)
		line_send(line, ours, count);
	return 0;
}

int line_check_stayed(const struct line *line, struct error *err)
{
	uint64_t left_ns = line->ended_ns ?: rdmm_monotonic_ns();

	if (left_ns + LAST_MESSAGE_NS >= line->run_ends_ns)
		return 0;
	return fail(err, "peer_lost", "see what it printed, and give both ends the same --duration",
		    "%s stopped %s before the end of the run", line->session->peer,
		    show_ns((double)(line->run_ends_ns - left_ns)).text);
}

/* Input that is left unread would turn the close into a reset. */
void line_close(struct line *line)
{
	if (line->fd < 0)
		return;
	line->used = 0;
	fill(line);
	close(line->fd);
	line->fd = -1;
}
