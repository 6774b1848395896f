/* SPDX-License-Identifier: BSD-2-Clause */
/* The server's waiting room. It reads only a client's first message, and never opens a device. */
#include "control/server.h"

#include "host/process.h"
#include "host/shm.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_GUESTS = 256 };
#define OVERTIME_NS (5 * SECOND) /* past --max-time, for the test's process to end by itself */
/* A test is stopped at --max-memory and this. The manual's 256 MiB adds what it can take between checks. */
#define PROGRAM_BYTES (64 * MIB)

/* A connection that is waiting for its turn, or has not yet sent its plan. */
struct guest {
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
	unsigned guest_count;
	struct guest guests[MAX_GUESTS]; /* in order of arrival */
	struct plan plan;		 /* scratch */
};

static PRINTF(1, 2) void say(const char *format, ...)
{
	va_list arguments;
	char line[1536];

	va_start(arguments, format);
	vsnprintf(line, sizeof line, format, arguments);
	va_end(arguments);
	fprintf(stderr, "rdmameter: %s\n", line);
}

static void remove_guest(struct server *server, struct guest *guest)
{
	channel_close(&guest->channel, 0);
	free(guest->hello);
	memmove(guest, guest + 1, (size_t)(server->guests + --server->guest_count - guest) * sizeof *guest);
}

static void turn_away(struct server *server, struct guest *guest, struct error *why)
{
	TEXT_COPY(why->step, "hello");
	channel_send_error(&guest->channel, why);
	say("dropped %s: %s%s%s", guest->name, why->message, *why->remedy ? "; " : "", why->remedy);
	remove_guest(server, guest);
}

static struct guest *first_guest(struct server *server, bool with_plan)
{
	for (struct guest *guest = server->guests; guest < server->guests + server->guest_count; guest++)
		if ((guest->hello != NULL) == with_plan)
			return guest;
	return NULL;
}

static void explain_refusal(const struct server *server, const char *address, struct error *why)
{
	char remedy[160];

	snprintf(remedy, sizeof remedy, "to serve it, start the server with --allow %s", address);
	if (server->settings->allowed.count)
		error_set(why, "refused", remedy, "the address %s is not in the server's --allow", address);
	else
		error_set(why, "refused", remedy,
			  "the address %s is public, and on none of the server's subnets", address);
}

/* When the room is full the oldest silent connection goes, so that silence cannot keep clients out. */
static void admit(struct server *server)
{
	int fd = accept_tcp(server->listener);
	struct error why = { 0 };

	if (fd < 0)
		return;
	struct in6_addr address = ip_of_socket(fd, true);
	struct guest *guest = &server->guests[server->guest_count++];

	*guest = (struct guest){ .arrived_ns = rdmm_monotonic_ns() };
	channel_open(&guest->channel, fd, fd, FIRST_MESSAGE_BYTES);
	TEXT_COPY(guest->name, ip_show(&address).text);
	if (!allowed_has(&server->settings->allowed, &address)) {
		explain_refusal(server, guest->name, &why);
		turn_away(server, guest, &why);
	} else if (server->guest_count == MAX_GUESTS) {
		error_set(&why, "refused", "try again later", "the server has too many connections");
		turn_away(server, first_guest(server, false), &why);
	}
}

static int take_hello(struct server *server, struct guest *guest, json_t *hello, struct error *why)
{
	const struct limits *limits = &server->settings->limits;

	if (hello_read(&server->plan, hello, limits, why))
		return -1;
	guest->hello = memory_or_leave(json_dumps(hello, JSON_COMPACT));
	guest->turn = turn_time(&server->plan, limits);
	guest->reminder_ns = clamp(server->plan.settings.timeout_ns / 4, 10 * MILLISECOND, SECOND);
	guest->channel.spoke_ns = 0;
	return 0;
}

static int hear_guest(struct server *server, struct guest *guest, struct error *why)
{
	enum { MESSAGES_PER_TURN = 16 };
	const struct limits *limits = &server->settings->limits;
	json_t *message;
	int got = 1;

	for (int i = 0; i < MESSAGES_PER_TURN && (got = channel_receive(&guest->channel, &message, why)) > 0;
	     i++) {
		int rc = 0;

		if (!guest->hello)
			rc = take_hello(server, guest, message, why);
		else if (!message_is(message, "alive"))
			rc = fail(why, "peer_stopped", NULL, "it gave up waiting");
		json_decref(message);
		if (rc)
			return -1;
	}
	if (got >= 0 && !guest->hello && rdmm_monotonic_ns() - guest->arrived_ns >= limits->timeout_ns)
		return fail(why, "peer_silent", NULL, "it sent no plan");
	return got < 0 ? -1 : 0;
}

static __attribute__((noreturn)) void run_test(struct server *server, struct guest *guest)
{
	struct error err = { 0 };
	char client[80];

	close(server->listener);
	close(server->child_fd);
	supervisor_close(&server->supervisor);
	for (const struct guest *other = server->guests; other < server->guests + server->guest_count;
	     other++)
		if (other != guest)
			close(other->channel.in_fd);
	snprintf(client, sizeof client, "the client at %s", guest->name);
	say("serving %s", guest->name);
	process_limit_memory(server->settings->limits.memory_bytes + PROGRAM_BYTES);
	json_t *hello = json_loads(guest->hello, 0, NULL);
	int rc = server->settings->respond(&guest->channel, hello, client, &server->settings->limits, &err);

	json_decref(hello);
	if (!rc)
		_exit(0);
	say("the test for %s failed in step '%s': %s", guest->name, err.step, err.message);
	_exit(1);
}

static void give_turn(struct server *server, struct guest *guest)
{
	struct error why = { 0 };
	int fds[2] = { -1, -1 };

	server->child = pipe2(fds, O_CLOEXEC) ? -1 : fork();
	server->child_fd = fds[0];
	if (server->child == 0)
		run_test(server, guest);
	if (server->child < 0) {
		error_set(&why, "system", "try again later", "the server cannot start a process: %m");
		close(fds[0]);
		server->child = 0;
		turn_away(server, guest, &why);
	} else {
		TEXT_COPY(server->client, guest->name);
		server->turn = guest->turn;
		server->turn_began_ns = rdmm_monotonic_ns();
		server->turns++;
		remove_guest(server, guest);
	}
	close(fds[1]);
}

/* Returns whether the test went well. */
static bool end_turn(struct server *server)
{
	int status = 0;

	waitpid(server->child, &status, 0);
	if (WIFSIGNALED(status))
		say("a test's process was killed by SIG%s", sigabbrev_np(WTERMSIG(status)) ?: "?");
	close(server->child_fd);
	server->child = 0;
	shm_sweep();
	return status == 0;
}

static void send_waiting(const struct server *server, struct guest *guest, unsigned ahead)
{
	uint64_t passed_ns = rdmm_monotonic_ns() - server->turn_began_ns;
	uint64_t planned_ns = server->turn.planned_ns, allowed_ns = server->turn.allowed_ns;

	channel_send(&guest->channel, "waiting",
		     json_pack("{sI ss sI sI si}", "turn", (json_int_t)server->turns, "client",
			       server->client, "planned_ns",
			       (json_int_t)(planned_ns - MIN(planned_ns, passed_ns)), "allowed_ns",
			       (json_int_t)(allowed_ns - MIN(allowed_ns, passed_ns)), "ahead", ahead));
}

static void look_after_guests(struct server *server)
{
	unsigned ahead = 0;

	for (unsigned i = server->guest_count; i--;) {
		struct error why = { 0 };

		if (hear_guest(server, &server->guests[i], &why))
			turn_away(server, &server->guests[i], &why);
	}
	if (!server->child && first_guest(server, true))
		give_turn(server, first_guest(server, true));
	for (struct guest *guest = server->guests; guest < server->guests + server->guest_count; guest++) {
		if (guest->hello && !guest->channel.out.used &&
		    rdmm_monotonic_ns() - guest->channel.spoke_ns >= guest->reminder_ns)
			send_waiting(server, guest, ahead);
		ahead += guest->hello != NULL;
	}
}

enum { FD_SIGNAL, FD_LISTENER, FD_CHILD, FD_GUESTS };

static void doze(const struct server *server, struct pollfd *fds)
{
	uint64_t wait_ns = server->guest_count || server->child ? SECOND : UNSET;

	fds[FD_SIGNAL] = (struct pollfd){ server->supervisor.signal_fd, POLLIN, 0 };
	fds[FD_LISTENER] = (struct pollfd){ server->listener, POLLIN, 0 };
	fds[FD_CHILD] = (struct pollfd){ server->child ? server->child_fd : -1, POLLIN, 0 };
	for (unsigned i = 0; i < server->guest_count; i++) {
		fds[FD_GUESTS + i] = (struct pollfd){ server->guests[i].channel.in_fd, POLLIN, 0 };
		wait_ns = MIN(wait_ns, server->guests[i].reminder_ns ?: UNSET);
	}
	poll(fds, FD_GUESTS + server->guest_count, wait_ns == UNSET ? -1 : (int)(wait_ns / MILLISECOND));
}

static int serve(struct server *server, struct error *err)
{
	struct pollfd fds[FD_GUESTS + MAX_GUESTS];

	while (supervisor_poll(&server->supervisor, -1, 0, 0, err) == 0) {
		look_after_guests(server);
		doze(server, fds);
		if (fds[FD_LISTENER].revents)
			admit(server);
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
	struct server *server = calloc(1, sizeof *server);
	int rc = -1;

	if (!server)
		return fail_memory(err);
	server->settings = settings;
	if (supervisor_open(&server->supervisor, settings->limits.timeout_ns, err) == 0 &&
	    (server->listener = listen_tcp(settings->bind, settings->port, err)) >= 0) {
		say("listening on %s, port %u, for %s", settings->bind ?: "every address",
		    (unsigned)settings->port,
		    settings->allowed.count ? "the clients in --allow"
					    : "clients on this host's subnets or with private addresses");
		rc = serve(server, err);
		close(server->listener);
	}
	while (server->guest_count)
		remove_guest(server, server->guests);
	if (server->child) {
		kill(server->child, SIGTERM);
		child_reap(server->child, true);
		close(server->child_fd);
	}
	supervisor_close(&server->supervisor);
	free(server);
	return rc;
}
