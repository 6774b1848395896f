/* SPDX-License-Identifier: BSD-2-Clause */
/* The thread that sends and answers probes and hellos. */
#pragma once

#include "watch/agent.h"

/* In the agent's epoll set, a rail's endpoint has the rail's index, and the others have these. */
enum { WAKE_FOR_HELLO = MAX_RAILS, WAKE_FOR_CHANGE };

int prober_watch_fd(const struct agent *agent, int fd, uint32_t source, struct error *err);

/* Takes the agent, and runs until that is stopping. */
void *prober_run(void *argument);
