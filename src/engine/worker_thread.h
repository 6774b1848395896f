/* SPDX-License-Identifier: BSD-2-Clause */
/* One thread's share of a side. For test.c only. */
#pragma once

#include "engine/side.h"

/* Empty, with every page present; NULL when out of memory. Release it with free(). */
struct rdmm_hist *new_hist(void);

/* Sets up side->threads[@index]. worker_thread_free() is safe after a failure. */
int worker_thread_init(struct test_side *side, unsigned index, struct error *err);
void worker_thread_free(struct worker_thread *thread);

/* Takes any @step but SIDE_CLOSE on the calling thread, kept to the thread's CPUs. Fails into worker->error.
 */
int worker_thread_step(struct worker_thread *thread, enum side_step step);

/* Safe at any point, and on any thread. */
void worker_thread_close(struct worker_thread *thread);
