/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A rank never touches a queue. Each of its links gets a worker process, so a device that hangs or
 * a driver that crashes costs only that link. MPI does not promise that a rank may fork, so workers
 * are forked by a foreman that was itself forked before MPI started.
 */
#pragma once

#include "cluster/link_process.h"

#include <sys/types.h>

struct foreman {
	pid_t pid;
	int fd;
};

enum { WORKER_LINE, WORKER_REPORT, WORKER_FDS };

/* Call it before there is another thread. */
int foreman_open(struct foreman *foreman, const struct cluster_request *request, struct error *err);

/* Has a worker started, and gives our ends of its sockets. They close if it cannot start. */
int foreman_hire(struct foreman *foreman, const struct assignment *assignment, int fds[WORKER_FDS],
		 struct error *err);

/* Kills the workers that are left. */
void foreman_dismiss(struct foreman *foreman);

/* Gives them a moment to end by themselves first. */
void foreman_close(struct foreman *foreman);
