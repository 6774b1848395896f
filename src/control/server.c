/* SPDX-License-Identifier: BSD-2-Clause */
/* The server's queue of clients. It reads only a client's first message, and never opens a device. */
#include "control/server.h"

#include "host/process.h"
#include "host/shm.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_WAITERS = 256 };
#define OVERTIME_NS (5 * SECOND) /* past --max-time, for the test's process to end by itself */
/* A test is stopped at --max-memory and this. The manual's 256 MiB adds what it can take between checks. */
#define PROGRAM_BYTES (64 * MIB)

/* A connection that is waiting for its turn, or has not yet sent its plan. */
struct waiter {
	struct channel channel;
	char name[64];
	uint64_t arrived_ns, reminder_ns;
	char *hello; /* as text, which is far smaller than parsed JSON can be */
	struct turn_time turn;
};

struct server {
	const struct server_settings *settings;
	struct supervisor supervisor;
	int listener;
	pid_t child;
	int child_fd;	 /* a pipe that ends when the child does */
	char client[64]; /* who has the turn */
	struct turn_time turn;
	uint64_t turn_began_ns, turns;
	unsigned waiter_count;
	struct waiter waiters[MAX_WAITERS]; /* in order of arrival */
	struct plan plan;		    /* scratch */
};

#define log_line(format, ...) fprintf(stderr, "rdmameter: " format "\n", __VA_ARGS__)
#define for_each_waiter(each, server)                                                                        \
	for (struct waiter * (each) = (server)->waiters;                                                     \
	     (each) < (server)->waiters + (server)->waiter_count; (each)++)

static void remove_waiter(struct server *server, struct waiter *waiter)
{
	channel_close(&waiter->channel, 0);
	free(waiter->hello);
	memmove(waiter, waiter + 1,
		(size_t)(server->waiters + --server->waiter_count - waiter) * sizeof *waiter);
}

static void reject(struct server *server, struct waiter *waiter, struct error *why)
{
	TEXT_COPY(why->step, "hello");
	channel_send_error(&waiter->channel, why);
	log_line("dropped %s: %s%s%s", waiter->name, why->message, *why->remedy ? "; " : "", why->remedy);
	remove_waiter(server, waiter);
}

static struct waiter *first_waiter(struct server *server, bool with_plan)
{
	for_each_waiter(waiter, server)
		if ((waiter->hello != NULL) == with_plan)
			return waiter;
	return NULL;
}

static void explain_refusal(const struct server *server, const char *address, struct error *why)
{
	const char *reason = server->settings->allowed.count
				     ? "is not in the server's --allow"
				     : "is public, and on none of the server's subnets";

	error_set(why, "refused", FORMAT("to serve it, start the server with --allow %s", address),
		  "the address %s %s", address, reason);
}

/* When the queue is full the oldest silent connection goes, so that silence cannot keep clients out. */
static void accept_client(struct server *server)
{
	int fd = accept_tcp(server->listener);
	struct error why = { 0 };

	if (fd < 0)
		return;
	struct in6_addr address = ip_of_socket(fd, true);
	struct waiter *waiter = &server->waiters[server->waiter_count++];

	*waiter = (struct waiter){ .arrived_ns = rdmm_monotonic_ns() };
	channel_open(&waiter->channel, fd, fd, FIRST_MESSAGE_BYTES);
	TEXT_COPY(waiter->name, ip_show(&address).text);
	if (!allowed_has(&server->settings->allowed, &address)) {
		explain_refusal(server, waiter->name, &why);
		reject(server, waiter, &why);
	} else if (server->waiter_count == MAX_WAITERS) {
		error_set(&why, "refused", "try again later", "the server has too many connections");
		reject(server, first_waiter(server, false), &why);
	}
}

static int take_hello(struct server *server, struct waiter *waiter, json_t *hello, struct error *why)
{
	const struct limits *limits = &server->settings->limits;

	if (hello_read(&server->plan, hello, limits, why))
		return -1;
	waiter->hello = memory_or_exit(json_dumps(hello, JSON_COMPACT));
	waiter->turn = turn_time(&server->plan, limits);
	waiter->reminder_ns = clamp(server->plan.settings.timeout_ns / 4, 10 * MILLISECOND, SECOND);
	waiter->channel.spoke_ns = 0;
	return 0;
}

static int read_from_waiter(struct server *server, struct waiter *waiter, struct error *why)
{
	enum { MESSAGES_PER_TURN = 16 };

	for (int i = 0; i < MESSAGES_PER_TURN; i++) {
		json_auto_t *message = NULL;
		int got = channel_receive(&waiter->channel, &message, why);

		if (got < 0)
			return -1;
		if (!got)
			break;
		if (waiter->hello && !message_is(message, "alive"))
			return fail(why, "peer_stopped", NULL, "it gave up waiting");
		if (!waiter->hello && take_hello(server, waiter, message, why))
			return -1;
	}
	if (!waiter->hello && rdmm_monotonic_ns() - waiter->arrived_ns >= server->settings->limits.timeout_ns)
		return fail(why, "peer_silent", NULL, "it sent no plan");
	return 0;
}

static __attribute__((noreturn)) void run_test(struct server *server, struct waiter *waiter)
{
	struct error err = { 0 };

	close(server->listener);
	close(server->child_fd);
	supervisor_close(&server->supervisor);
	for_each_waiter(other, server)
		if (other != waiter)
			close(other->channel.in_fd);
	log_line("serving %s", waiter->name);
	process_limit_memory(server->settings->limits.memory_bytes + PROGRAM_BYTES);
	json_t *hello = json_loads(waiter->hello, 0, NULL);
	int rc = server->settings->respond(&waiter->channel, hello, FORMAT("the client at %s", waiter->name),
					   &server->settings->limits, &err);

	json_decref(hello);
	if (rc)
		log_line("the test for %s failed in step '%s': %s", waiter->name, err.step, err.message);
	_exit(rc ? EXIT_FAILURE : EXIT_SUCCESS);
}

static void start_turn(struct server *server, struct waiter *waiter)
{
	struct error why = { 0 };
	int fds[2] = { -1, -1 };

	server->child = pipe2(fds, O_CLOEXEC) ? -1 : fork();
	server->child_fd = fds[0];
	if (server->child == 0)
		run_test(server, waiter);
	if (server->child < 0) {
		error_set(&why, "system", "try again later", "the server cannot start a process: %m");
		close(fds[0]);
		server->child = 0;
		reject(server, waiter, &why);
	} else {
		TEXT_COPY(server->client, waiter->name);
		server->turn = waiter->turn;
		server->turn_began_ns = rdmm_monotonic_ns();
		server->turns++;
		remove_waiter(server, waiter);
	}
	close(fds[1]);
}

/* Returns whether the test went well. */
static bool end_turn(struct server *server)
{
	int status = 0;

	waitpid(server->child, &status, 0);
	if (WIFSIGNALED(status))
		log_line("a test's process was killed by SIG%s", sigabbrev_np(WTERMSIG(status)) ?: "?");
	close(server->child_fd);
	server->child = 0;
	shm_sweep();
	return status == 0;
}

static void send_waiting(const struct server *server, struct waiter *waiter, unsigned ahead)
{
	uint64_t passed_ns = rdmm_monotonic_ns() - server->turn_began_ns;
	uint64_t planned_ns = server->turn.planned_ns, allowed_ns = server->turn.allowed_ns;

	channel_send(&waiter->channel, "waiting",
		     json_pack("{sI ss sI sI si}", "turn", (json_int_t)server->turns, "client",
			       server->client, "planned_ns",
			       (json_int_t)(planned_ns - MIN(planned_ns, passed_ns)), "allowed_ns",
			       (json_int_t)(allowed_ns - MIN(allowed_ns, passed_ns)), "ahead", ahead));
}

static void update_waiters(struct server *server)
{
	unsigned ahead = 0;

	for (unsigned i = server->waiter_count; i--;) {
		struct error why = { 0 };

		if (read_from_waiter(server, &server->waiters[i], &why))
			reject(server, &server->waiters[i], &why);
	}
	if (!server->child && first_waiter(server, true))
		start_turn(server, first_waiter(server, true));
	for_each_waiter(waiter, server) {
		if (waiter->hello && !waiter->channel.out.used &&
		    rdmm_monotonic_ns() - waiter->channel.spoke_ns >= waiter->reminder_ns)
			send_waiting(server, waiter, ahead);
		ahead += waiter->hello != NULL;
	}
}

enum { FD_SIGNAL, FD_LISTENER, FD_CHILD, FD_WAITERS };

static void wait_for_events(const struct server *server, struct pollfd *fds)
{
	uint64_t wait_ns = server->waiter_count || server->child ? SECOND : UNSET;

	fds[FD_SIGNAL] = (struct pollfd){ server->supervisor.signal_fd, POLLIN, 0 };
	fds[FD_LISTENER] = (struct pollfd){ server->listener, POLLIN, 0 };
	fds[FD_CHILD] = (struct pollfd){ server->child ? server->child_fd : -1, POLLIN, 0 };
	for (unsigned i = 0; i < server->waiter_count; i++) {
		fds[FD_WAITERS + i] = (struct pollfd){ server->waiters[i].channel.in_fd, POLLIN, 0 };
		wait_ns = MIN(wait_ns, server->waiters[i].reminder_ns ?: UNSET);
	}
	poll(fds, FD_WAITERS + server->waiter_count, wait_ns == UNSET ? -1 : (int)(wait_ns / MILLISECOND));
}

static int serve(struct server *server, struct error *err)
{
	struct pollfd fds[FD_WAITERS + MAX_WAITERS];

	while (supervisor_poll(&server->supervisor, -1, 0, 0, err) == 0) {
		update_waiters(server);
		wait_for_events(server, fds);
		if (fds[FD_LISTENER].revents)
			accept_client(server);
		if (server->child &&
		    rdmm_monotonic_ns() - server->turn_began_ns >= server->turn.allowed_ns + OVERTIME_NS)
			kill(server->child, SIGKILL);
		if (!fds[FD_CHILD].revents)
			continue;
		bool passed = end_turn(server);

		if (server->settings->once)
			return passed ? 0 : fail(err, "test_failed", NULL, "the one test failed");
	}
	return -1;
}

int server_run(const struct server_settings *settings, struct error *err)
{
	struct server server = { .settings = settings };
	int rc = -1;

	if (supervisor_open(&server.supervisor, settings->limits.timeout_ns, err) == 0 &&
	    (server.listener = listen_tcp(settings->bind, settings->port, err)) >= 0) {
		log_line("listening on %s, port %u, for %s", settings->bind ?: "every address",
			 (unsigned)settings->port,
			 settings->allowed.count
				 ? "the clients in --allow"
				 : "clients on this host's subnets or with private addresses");
		rc = serve(&server, err);
		close(server.listener);
	}
	while (server.waiter_count)
		remove_waiter(&server, server.waiters);
	if (server.child) {
		kill(server.child, SIGTERM);
		child_reap(server.child, true);
		close(server.child_fd);
	}
	supervisor_close(&server.supervisor);
	return rc;
}
