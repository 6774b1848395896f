/* SPDX-License-Identifier: BSD-2-Clause */
/* Child processes. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Gives @child a moment to end by itself if @patient, then kills it. Never waits long. Takes 0. */
void child_reap(pid_t child, bool patient);
