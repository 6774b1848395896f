/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A rank never touches a QP. Each of its links gets a process, so a device that hangs or a driver that
 * crashes costs only that link. One that has done well is given another link of its rail. MPI does not
 * promise that a rank may fork, so they are forked by a spawner that was itself forked before MPI started.
 */
#pragma once

#include "cluster/cpu_budget.h"
#include "cluster/link_process.h"

#include <sys/types.h>

/* For the turn that is measured, and the one that connects meanwhile. */
enum { MAX_LINK_PROCESSES = 2 * MAX_LINK_ENDS };

struct spawner {
	pid_t pid;
	int fd;
	struct {
		enum { PROCESS_NONE, PROCESS_IDLE, PROCESS_BUSY } state;
		int fd, rail;
	} processes[MAX_LINK_PROCESSES];
};

/* Call it before there is another thread. */
int spawner_open(struct spawner *spawner, const struct cluster_request *request, struct error *err);

/*
 * Gives @job to a link process, and returns that one's number, or -1. @fds are our ends of the job's sockets,
 * which close if the process cannot start.
 */
int spawner_start(struct spawner *spawner, const struct link_job *job, int fds[LINK_FDS], struct error *err);

/* Its job is over. It is killed unless it @stays for another. */
void spawner_release(struct spawner *spawner, int process, bool stays);

/* Ends the idle link processes, all but those of @kept_rails, which has a bit for each. */
void spawner_trim(struct spawner *spawner, uint64_t kept_rails);

void spawner_close(struct spawner *spawner);
