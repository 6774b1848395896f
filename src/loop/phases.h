/* SPDX-License-Identifier: BSD-2-Clause */
/* The course of a run between two ends of ours: a warm-up, then the measured window. */
#pragma once

#include "loop/run.h"

/* Plays the worker's part. A follower goes on until told to quit. Returns 0, or -1 with worker->error set. */
int phases_run(struct worker *worker, struct run *run, struct window *window);
