/* SPDX-License-Identifier: BSD-2-Clause */
/* Starts and ends a rank's link processes. */
#include "cluster/spawner.h"

#include "host/path.h"
#include "host/process.h"
#include "transport/transport.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* A job with its sockets. One that comes without them means: kill all. */
struct spawn_request {
	struct link_job job;
	struct iovec data;
	struct msghdr header;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int[LINK_FDS]))];
};

static struct msghdr *request_header(struct spawn_request *spawn)
{
	spawn->data = (struct iovec){ &spawn->job, sizeof spawn->job };
	spawn->header = (struct msghdr){ .msg_iov = &spawn->data,
					 .msg_iovlen = 1,
					 .msg_control = spawn->control,
					 .msg_controllen = sizeof spawn->control };
	return &spawn->header;
}

static pid_t start_link_process(const struct cluster_request *request, struct spawn_request *spawn,
				int spawner_fd)
{
	const char *device = spawn->job.rail.device;
	int fds[LINK_FDS];

	memcpy(fds, CMSG_DATA((struct cmsghdr *)spawn->control), sizeof fds);
	/* Loading it takes longer than a test, so it is done here, once. A child reports any failure. */
	const struct transport *fabric =
		!*device || device_provider(device) ? ofi_load(&(struct error){ 0 }) : NULL;

	if (fabric && *device)
		fabric->start_for_children(device);
	pid_t child = child_fork();

	if (child == 0) {
		close(spawner_fd);
		link_process_run(request, &spawn->job, fds[LINK_CONTROL], fds[LINK_REPORT]);
	}
	close(fds[LINK_CONTROL]);
	close(fds[LINK_REPORT]);
	return child;
}

static _Noreturn void spawner_run(const struct cluster_request *request, int fd)
{
	pid_t children[2 * CLUSTER_MAX_FAN];
	struct spawn_request spawn;
	size_t count = 0;

	for (bool open = true; open;) {
		open = recvmsg(fd, request_header(&spawn), 0) > 0;
		if (open && CMSG_FIRSTHDR(&spawn.header) && count < ARRAY_SIZE(children))
			children[count++] = start_link_process(request, &spawn, fd);
		else
			while (count)
				child_reap(children[--count], !open);
	}
	_exit(0);
}

int spawner_open(struct spawner *spawner, const struct cluster_request *request, struct error *err)
{
	int fds[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds))
		return fail(err, "system", NULL, "cannot make a socket pair: %m");
	*spawner = (struct spawner){ child_fork(), fds[0] };
	if (spawner->pid == 0) {
		close(fds[0]);
		spawner_run(request, fds[1]);
	}
	int rc = spawner->pid < 0 ? fail(err, "system", NULL, "cannot start a process: %m") : 0;

	close(fds[1]);
	setsockopt(fds[0], SOL_SOCKET, SO_SNDTIMEO,
		   &(struct timeval){ (time_t)howmany(request->settings.timeout_ns, SECOND), 0 },
		   sizeof(struct timeval));
	return rc;
}

int spawner_start(struct spawner *spawner, const struct link_job *job, int fds[LINK_FDS], struct error *err)
{
	struct spawn_request spawn = { *job };
	struct cmsghdr *rights = CMSG_FIRSTHDR(request_header(&spawn));
	int theirs[LINK_FDS], made = 0, pair[2];

	for (; made < LINK_FDS && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0; made++) {
		fds[made] = pair[0];
		theirs[made] = pair[1];
	}
	*rights = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof theirs),
				    .cmsg_level = SOL_SOCKET,
				    .cmsg_type = SCM_RIGHTS };
	memcpy(CMSG_DATA(rights), theirs, made * sizeof *theirs);
	int rc = made < LINK_FDS || sendmsg(spawner->fd, &spawn.header, 0) < 0
			 ? fail(err, "system", NULL, "cannot start a process: %m")
			 : 0;

	while (made--) {
		close(theirs[made]);
		if (rc)
			close(fds[made]);
	}
	return rc;
}

void spawner_kill_all(struct spawner *spawner)
{
	send(spawner->fd, "", 1, 0);
}

void spawner_close(struct spawner *spawner)
{
	close(spawner->fd);
	child_reap(spawner->pid, true);
}
