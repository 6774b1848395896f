/* SPDX-License-Identifier: BSD-2-Clause */
/* The local socket between the command and rank 0. It has an abstract name, and so leaves no file. */
#include "cluster/handover.h"

#include "cli/command.h"
#include "cluster/pass_fds.h"
#include "host/process.h"
#include "util/text.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int handover_offer(struct error *err)
{
	struct sockaddr_un address = { AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	/* With no name given, the kernel chooses one. */
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address.sun_family) || listen(fd, 1) ||
	    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof address }))
		return fail(err, "system", NULL, "cannot make a local socket: %m");
	setenv(HANDOVER_VARIABLE, address.sun_path + 1, 1);
	return fd;
}

static bool peer_is_ours(struct handover *handover)
{
	struct ucred peer;

	if (getsockopt(handover->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }))
		return false;
	handover->pid = peer.pid;
	return peer.uid == geteuid();
}

int handover_give(struct handover *handover, int offer_fd)
{
	static const int streams[] = { STDOUT_FILENO, STDERR_FILENO };

	handover->fd = accept4(offer_fd, NULL, NULL, SOCK_CLOEXEC);
	if (handover->fd < 0)
		return -1;
	if (peer_is_ours(handover) && fds_send(handover->fd, "", 1, streams, ARRAY_SIZE(streams)) == 0 &&
	    json_dumpfd(handover->left_out, handover->fd, JSON_COMPACT) == 0)
		return 0;
	close(handover->fd);
	handover->fd = -1;
	return -1;
}

int handover_status(const struct handover *handover)
{
	unsigned char status;

	return recv(handover->fd, &status, 1, MSG_DONTWAIT) == 1 ? status : -1;
}

bool handover_is_offered(void)
{
	return getenv(HANDOVER_VARIABLE);
}

int handover_take(struct handover *handover, struct error *err)
{
	struct sockaddr_un address = { AF_UNIX };
	const char *name =
		text_copy(address.sun_path + 1, sizeof address.sun_path - 1, getenv(HANDOVER_VARIABLE));
	socklen_t length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name);
	int streams[MAX_PASSED_FDS];

	handover->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (handover->fd < 0 || connect(handover->fd, (struct sockaddr *)&address, length) ||
	    !peer_is_ours(handover) ||
	    fds_receive(handover->fd, &(char){ 0 }, 1, streams) != MAX_PASSED_FDS ||
	    !(handover->left_out = json_loadfd(handover->fd, JSON_DISABLE_EOF_CHECK, NULL)))
		return fail(err, "system", "start the ranks with your own launcher",
			    "rank 0 was not started on the host where the command runs");
	dup2(streams[0], STDOUT_FILENO);
	dup2(streams[1], STDERR_FILENO);
	return 0;
}

void handover_return(const struct handover *handover, int status)
{
	struct error err = { 0 };

	if (status == EXIT_SUCCESS && stream_flush(stdout, &err))
		status = command_finish(&err);
	fflush(NULL);
	send(handover->fd, &(unsigned char){ status }, 1, 0);
}
