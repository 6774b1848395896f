/* SPDX-License-Identifier: BSD-2-Clause */
/* Reaches the far end: a child process, a server, or a program started through a remote shell. */
#include "control/dial.h"

#include "util/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#define RETRY_NS (50 * MILLISECOND)
#define LOGIN_NS (120 * SECOND) /* as long as sshd allows for a password */

/* A process starts at most one remote shell. */
static struct {
	pid_t pid;
	int tty_fd;
	bool has_terminal;
	struct termios terminal; /* as it was before the shell could ask for a password */
} shell;

#define AT(field) .offset = offsetof(struct destination, field)
/* clang-format off */
const struct option_row destination_options[] = {
	{ "port", OPTION_NUMBER, AT(port), .min = 1, .max = 65535, .value = "N", .help = "The server's port (18510)" },
	{ "ssh", OPTION_FLAG, AT(ssh), .help = "Start the far end on HOST through ssh" },
	{ "ssh-command", OPTION_TEXT, AT(ssh_command), .value = "COMMAND",
	  .help = "Another remote shell, with its options; implies --ssh" },
	{ "remote-path", OPTION_TEXT, AT(remote_path), .value = "PATH",
	  .help = "Where rdmameter is on HOST; implies --ssh" },
	{ 0 },
};
/* clang-format on */

static bool destination_uses_shell(const struct destination *destination)
{
	return destination->ssh || destination->ssh_command || destination->remote_path;
}

int destination_check(const struct destination *d, struct error *err)
{
	if (!d->host && (destination_uses_shell(d) || d->port != UNSET))
		return fail(err, "usage", NULL, "%s needs a HOST",
			    destination_uses_shell(d) ? "--ssh" : "--port");
	if (destination_uses_shell(d) && d->port != UNSET)
		return fail(err, "usage", "for ssh's own port, give --ssh-command 'ssh -p N'",
			    "--port cannot go with --ssh, which opens no control port");
	if (!d->host)
		return 0;
	if (!*d->host || *d->host == '-')
		return fail(err, "usage", NULL, "'%.80s' is not a host name", d->host);
	if (strstr(d->host, "]:") || (strchr(d->host, ':') && strchr(d->host, ':') == strrchr(d->host, ':')))
		return fail(err, "usage", "give the port with --port", "'%.80s' is not a host name", d->host);
	return 0;
}

struct host_lookup {
	char host[NI_MAXHOST], service[8];
	const struct in6_addr *source;
	struct addrinfo *found;
};

static int look_up(void *subject, struct error *err)
{
	struct host_lookup *lookup = subject;
	int status = getaddrinfo(lookup->host, lookup->service,
				 &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &lookup->found);

	if (status)
		return fail(err, "no_host", NULL, "cannot find %.200s: %s", lookup->host,
			    gai_strerror(status));
	return 0;
}

int dial_once(struct supervisor *supervisor, const struct addrinfo *address, const struct in6_addr *source,
	      uint64_t until_ns, struct error *err)
{
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), cause = ETIMEDOUT;
	struct sockaddr_storage own = { 0 };

	if (fd < 0)
		return -1;
	if ((source && bind(fd, (struct sockaddr *)&own, ip_to_socket(source, 0, "", &own))) ||
	    (connect(fd, address->ai_addr, address->ai_addrlen) && errno != EINPROGRESS))
		cause = errno;
	else if (supervisor_poll(supervisor, fd, POLLOUT, until_ns, err) > 0)
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof cause });
	/* Dialling an unused local port can connect a socket to itself. */
	getsockname(fd, (struct sockaddr *)&own, &(socklen_t){ sizeof own });
	if (!cause && memcmp(&own, address->ai_addr, address->ai_addrlen) == 0)
		cause = ECONNREFUSED;
	if (!cause) {
		setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
		return fd;
	}
	close(fd);
	errno = cause;
	return -1;
}

static int try_until(struct supervisor *supervisor, const struct host_lookup *lookup, struct error *err)
{
	uint64_t until_ns = rdmm_monotonic_ns() + supervisor->timeout_ns, addresses = 0;
	int cause = ETIMEDOUT;

	for (const struct addrinfo *at = lookup->found; at; at = at->ai_next)
		addresses++;
	supervisor->step = "dial";
	while (!error_held(err) && rdmm_monotonic_ns() < until_ns) {
		for (const struct addrinfo *at = lookup->found; at && !error_held(err); at = at->ai_next) {
			uint64_t turn_ns = rdmm_monotonic_ns() + supervisor->timeout_ns / addresses;
			int fd = dial_once(supervisor, at, lookup->source, MIN(turn_ns, until_ns), err);

			if (fd >= 0)
				return fd;
			cause = errno == ETIMEDOUT ? cause : errno;
		}
		supervisor_poll(supervisor, -1, 0, MIN(rdmm_monotonic_ns() + RETRY_NS, until_ns), err);
	}
	error_set(err, "no_server", "start the server there, and check the firewall; or use --ssh",
		  "cannot reach %.200s port %s after trying for %s: %s", lookup->host, lookup->service,
		  show_typed(supervisor->timeout_ns, UNIT_NS).text, strerror(cause));
	return error_in_step(err, "dial");
}

int dial_tcp(struct supervisor *supervisor, const char *host, uint16_t port, const struct in6_addr *source,
	     struct error *err)
{
	static struct host_lookup lookup; /* a thread that is abandoned keeps it */
	const char *name = host + (*host == '[');

	lookup.source = source;
	snprintf(lookup.host, sizeof lookup.host, "%.*s", (int)strcspn(name, "]"), name);
	snprintf(lookup.service, sizeof lookup.service, "%u", port);
	if (supervise(supervisor, &(struct task){ "dial", &lookup, .work = look_up }, err))
		return -1;
	int fd = try_until(supervisor, &lookup, err);

	freeaddrinfo(lookup.found);
	return fd;
}

/* A remote shell reads its command as a script. Only a leading ~ is left for it to expand. */
static void quote_path(char *quoted, size_t room, const char *path)
{
	for (const char *at = path; *at; at++) {
		bool plain = isalnum((unsigned char)*at) || strchr("/._-", *at) || (at == path && *at == '~');

		if (*at == '\'')
			text_append(quoted, room, "\\'");
		else
			text_append(quoted, room, plain ? "%c" : "'%c'", *at);
	}
}

static bool owns_terminal(void)
{
	return tcgetpgrp(shell.tty_fd) == getpgrp();
}

static void save_terminal(void)
{
	shell.tty_fd = open("/dev/tty", O_RDWR | O_CLOEXEC);
	shell.has_terminal = owns_terminal() && tcgetattr(shell.tty_fd, &shell.terminal) == 0;
}

/* Runs in the child. The host and the path are arguments of the shell, never part of its script. */
static int exec_shell(const struct destination *d, int fd)
{
	char script[1024], remote[4096] = "";
	sigset_t none;

	snprintf(script, sizeof script, "exec %s \"$@\"", d->ssh_command ?: "ssh");
	quote_path(remote, sizeof remote, d->remote_path ?: "rdmameter");
	text_append(remote, sizeof remote, " serve --stdio");
	signal(SIGINT, SIG_IGN); /* it must outlive Ctrl-C, to bring back the far end's figures */
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	dup2(fd, STDIN_FILENO);
	dup2(fd, STDOUT_FILENO);
	execl("/bin/sh", "sh", "-c", script, "rdmameter", d->host, remote, (char *)NULL);
	perror("rdmameter: cannot start the remote shell");
	return EXIT_FAILURE;
}

static int await_first_message(struct session *s, struct error *err)
{
	uint64_t wait_ns = MAX(s->supervisor.timeout_ns, shell.has_terminal ? LOGIN_NS : 0);
	uint64_t until_ns = rdmm_monotonic_ns() + wait_ns;
	char skipped[100] = "";

	while (!s->channel.ended && rdmm_monotonic_ns() < until_ns) {
		short events = s->channel.out.used ? POLLIN | POLLOUT : POLLIN;

		if (supervisor_poll(&s->supervisor, s->channel.in_fd, events, until_ns, err) < 0)
			return -1;
		if (channel_skip_to_first(&s->channel, skipped, sizeof skipped))
			return 0;
	}
	const char *printed = *skipped ? FORMAT(", after printing '%s'", skipped) : "";

	err->end = END_FAR;
	if (s->channel.ended)
		return fail(err, "peer_lost",
			    "check that you can log in there and run rdmameter, or give --remote-path",
			    "%s closed the connection%s", s->peer, printed);
	return fail(err, "peer_silent", "check that you can log in there, or raise --timeout",
		    "%s has not answered for %s%s", s->peer, show_typed(wait_ns, UNIT_NS).text, printed);
}

int dial_await_login(struct session *s, const struct destination *d, struct error *err)
{
	if (d->reached_name || !destination_uses_shell(d))
		return 0;
	s->supervisor.step = "hello";
	int rc = await_first_message(s, err);

	/* One that has hung up may still be saying why. */
	if (rc && !s->channel.ended)
		kill(shell.pid, SIGKILL);
	/* Half a password that was typed is dropped, or the user's shell would read it. */
	if (rc && shell.has_terminal && owns_terminal())
		tcsetattr(shell.tty_fd, TCSAFLUSH, &shell.terminal);
	close(shell.tty_fd);
	return rc;
}

static void open_channel(struct session *s, int fd, const char *peer)
{
	channel_open(&s->channel, fd, fd, MESSAGE_BYTES);
	TEXT_COPY(s->peer, peer);
}

static int start_child(struct session *s, const struct destination *d, int (*serve)(int, int), pid_t *child,
		       struct error *err)
{
	int fds[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds))
		return fail(err, "system", NULL, "cannot make a socket pair: %m");
	if (d->host)
		save_terminal();
	fflush(NULL);
	*child = shell.pid = fork();
	if (*child == 0) {
		close(fds[0]);
		_exit(d->host ? exec_shell(d, fds[1]) : serve(fds[1], fds[1]));
	}
	int rc = *child < 0 ? fail(err, "system", NULL, "cannot start the far end: %m") : 0;

	close(fds[1]);
	open_channel(s, fds[0],
		     d->host ? FORMAT("%.100s (through the remote shell)", d->host)
			     : FORMAT("the local peer (process %d)", (int)*child));
	return rc;
}

int dial(struct session *s, const struct destination *d, int (*serve)(int, int), pid_t *child,
	 struct error *err)
{
	*child = 0;
	s->role.dials = true;
	if (d->reached_name) {
		open_channel(s, d->reached_fd, d->reached_name);
		return 0;
	}
	if (!d->host || destination_uses_shell(d))
		return start_child(s, d, serve, child, err);
	uint16_t port = given_or(d->port, DEFAULT_PORT);
	int fd = dial_tcp(&s->supervisor, d->host, port, NULL, err);

	if (fd < 0)
		return -1;
	open_channel(s, fd, FORMAT("%.100s port %u", d->host, port));
	s->ours.control = ip_of_socket(fd, false);
	return 0;
}
