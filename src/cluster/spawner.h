/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A rank never touches a QP. Each of its links gets a process, so a device that hangs or
 * a driver that crashes costs only that link. MPI does not promise that a rank may fork, so those
 * are forked by a spawner that was itself forked before MPI started.
 */
#pragma once

#include "cluster/link_process.h"

#include <sys/types.h>

struct spawner {
	pid_t pid;
	int fd;
};

enum { LINK_CONTROL, LINK_REPORT, LINK_FDS };

/* Call it before there is another thread. */
int spawner_open(struct spawner *spawner, const struct cluster_request *request, struct error *err);

/* Has a link process started, and gives our ends of its sockets. They close if it cannot start. */
int spawner_start(struct spawner *spawner, const struct link_job *job, int fds[LINK_FDS], struct error *err);

/* Kills the link processes that are left. */
void spawner_kill_all(struct spawner *spawner);

/* Gives them a moment to end by themselves first. */
void spawner_close(struct spawner *spawner);
