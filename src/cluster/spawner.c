/* SPDX-License-Identifier: BSD-2-Clause */
/* Starts, reuses and ends a rank's link processes. */
#include "cluster/spawner.h"

#include "cluster/pass_fds.h"
#include "host/path.h"
#include "host/process.h"
#include "transport/transport.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static pid_t start_link_process(const struct cluster_request *request, const char *device, int fd,
				int spawner_fd)
{
	/* Loading it takes longer than a test, so it is done here, once. A child reports any failure. */
	const struct transport *fabric =
		!*device || device_provider(device) ? ofi_load(&(struct error){ 0 }) : NULL;

	if (fabric && *device)
		fabric->start_for_children(device);
	pid_t child = child_fork();

	if (child == 0) {
		close(spawner_fd);
		link_process_run(request, fd);
	}
	close(fd);
	return child;
}

/* Each request's id is the number of a process. With a socket it starts that one, and without, kills it. */
static _Noreturn void spawner_run(const struct cluster_request *request, int fd)
{
	pid_t children[MAX_LINK_PROCESSES] = { 0 };
	struct link_job job;
	int fds[LINK_FDS];

	/* rxm looks for a new connection only every 10 ms, and each link would wait for that twice. */
	setenv("FI_OFI_RXM_CM_PROGRESS_INTERVAL", "1000", 0);
	for (int count; (count = fds_receive(fd, &job, sizeof job, fds)) >= 0;) {
		child_reap(children[job.id], false);
		children[job.id] = count ? start_link_process(request, job.device, fds[0], fd) : 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(children); i++)
		child_reap(children[i], true);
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

/* Makes @count socket pairs, and sends one end of each with @job. The others are put in @ours. */
static int send_with_sockets(int fd, const struct link_job *job, int type, int *ours, size_t count)
{
	int theirs[LINK_FDS], pair[2];
	size_t made = 0;

	for (; made < count && socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, pair) == 0; made++) {
		ours[made] = pair[0];
		theirs[made] = pair[1];
	}
	int rc = made < count ? -1 : fds_send(fd, job, sizeof *job, theirs, count);

	while (made--) {
		close(theirs[made]);
		if (rc)
			close(ours[made]);
	}
	return rc;
}

/* An idle process of the job's rail that has taken it, or -1. */
static int give_to_idle(struct spawner *spawner, const struct link_job *job, int fds[LINK_FDS])
{
	for (int i = 0; i < MAX_LINK_PROCESSES; i++) {
		if (spawner->processes[i].state != PROCESS_IDLE || spawner->processes[i].rail != job->rail)
			continue;
		if (send_with_sockets(spawner->processes[i].fd, job, SOCK_STREAM, fds, LINK_FDS) == 0)
			return i;
		spawner_release(spawner, i, false);
	}
	return -1;
}

static int give_to_new(struct spawner *spawner, const struct link_job *job, int fds[LINK_FDS])
{
	struct link_job request = *job;
	int i = 0;

	while (i < MAX_LINK_PROCESSES && spawner->processes[i].state != PROCESS_NONE)
		i++;
	request.id = i;
	if (i == MAX_LINK_PROCESSES ||
	    send_with_sockets(spawner->fd, &request, SOCK_SEQPACKET, &spawner->processes[i].fd, 1))
		return -1;
	spawner->processes[i].rail = job->rail;
	if (send_with_sockets(spawner->processes[i].fd, job, SOCK_STREAM, fds, LINK_FDS) == 0)
		return i;
	spawner_release(spawner, i, false);
	return -1;
}

int spawner_start(struct spawner *spawner, const struct link_job *job, int fds[LINK_FDS], struct error *err)
{
	int process = give_to_idle(spawner, job, fds);

	if (process < 0)
		process = give_to_new(spawner, job, fds);
	if (process < 0)
		return fail(err, "system", NULL, "cannot start a process: %m");
	spawner->processes[process].state = PROCESS_BUSY;
	return process;
}

void spawner_release(struct spawner *spawner, int process, bool stays)
{
	spawner->processes[process].state = stays ? PROCESS_IDLE : PROCESS_NONE;
	if (stays)
		return;
	close(spawner->processes[process].fd);
	fds_send(spawner->fd, &(struct link_job){ .id = process }, sizeof(struct link_job), NULL, 0);
}

void spawner_trim(struct spawner *spawner, uint64_t kept_rails)
{
	for (int i = 0; i < MAX_LINK_PROCESSES; i++)
		if (spawner->processes[i].state == PROCESS_IDLE &&
		    !(kept_rails >> spawner->processes[i].rail & 1))
			spawner_release(spawner, i, false);
}

/* Idle processes end by themselves when their sockets close. */
void spawner_close(struct spawner *spawner)
{
	for (int i = 0; i < MAX_LINK_PROCESSES; i++)
		if (spawner->processes[i].state != PROCESS_NONE)
			close(spawner->processes[i].fd);
	close(spawner->fd);
	child_reap(spawner->pid, true);
}
