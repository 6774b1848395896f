/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Runs the ranks as a step of the Slurm job. srun can exit 0 although no task has started, so rank 0 sends
 * its status as a line of standard error, which is taken out here.
 */
#pragma once

#include "util/error.h"

/* Runs @command, and returns rank 0's status or -1. A signal is passed on, and has @patience_ns to work. */
int srun_run(char **command, uint64_t patience_ns, struct error *err);

/* A rank's side: whether it was started so; what each does first; and what rank 0 does last. */
bool srun_started_us(void);
void srun_take_signals(void);
void srun_return(int status);
