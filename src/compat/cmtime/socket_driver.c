/* SPDX-License-Identifier: BSD-2-Clause */
/* A round's connections as TCP's, for -S. */
#include "compat/cmtime/round.h"
#include "host/machine.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct socket_state {
	int listener;
	uint32_t most;
	int fds[]; /* -1 while closed */
};

static int check(int status, const char *what, struct error *err)
{
	if (status >= 0)
		return 0;
	return fail(err, "connections_failed", errno == EMFILE ? "raise 'ulimit -n', or lower -c" : NULL,
		    "cannot %s: %m", what);
}

static int sockets_open(struct cmtime_round *round, uint32_t most, struct sockaddr_storage *address,
			struct error *err)
{
	struct socket_state *state = round->own = malloc(sizeof *state + most * sizeof *state->fds);

	if (!state)
		return fail_memory(err);
	*state = (struct socket_state){ -1, most };
	memset(state->fds, -1, most * sizeof *state->fds);
	machine_raise_file_limit();
	if (!round->args->listens)
		return 0;
	state->listener = socket(round->from.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (check(state->listener, "make a socket", err) ||
	    check(bind(state->listener, (struct sockaddr *)&round->from, sizeof round->from),
		  "bind to that address", err) ||
	    check(listen(state->listener, (int)most), "listen", err))
		return -1;
	return check(
		getsockname(state->listener, (struct sockaddr *)address, &(socklen_t){ sizeof *address }),
		"listen", err);
}

static void close_socket(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static void sockets_close(struct cmtime_round *round)
{
	struct socket_state *state = round->own;

	if (!state)
		return;
	for (uint32_t i = 0; i < state->most; i++)
		close_socket(&state->fds[i]);
	close_socket(&state->listener);
	free(state);
}

static int sockets_start(struct cmtime_round *round, uint32_t index, enum cmtime_row step, struct error *err)
{
	int *fd = &((struct socket_state *)round->own)->fds[index], rc = 0;

	span_begin(round, index, step);
	if (step == ROW_CREATE_ID) {
		*fd = socket(round->from.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
		rc = check(*fd, "make a socket", err);
	} else if (step == ROW_CONNECT) {
		rc = check(
			connect(*fd, (const struct sockaddr *)*round->listeners, sizeof **round->listeners),
			"connect", err);
	} else {
		close_socket(fd);
	}
	span_end(round, index, step);
	round->finished++;
	return rc;
}

static int sockets_poll(struct cmtime_round *round, int wait_ms, struct error *err)
{
	struct socket_state *state = round->own;

	if (poll(&(struct pollfd){ state->listener, POLLIN, 0 }, 1, wait_ms) <= 0)
		return 0;
	int fd = accept4(state->listener, NULL, NULL, SOCK_CLOEXEC);

	if (fd < 0)
		return errno == EAGAIN ? 0 : check(fd, "accept a connection", err);
	uint32_t index = round->admitted++;

	round_on_event(round);
	if (index >= round->count) {
		close(fd);
		return 0;
	}
	state->fds[index] = fd;
	round->finished++;
	return 0;
}

const struct round_driver socket_driver = { sockets_open, sockets_close,
					    1U << ROW_CREATE_ID | 1U << ROW_CONNECT | 1U << ROW_DESTROY_ID,
					    sockets_start, sockets_poll };
