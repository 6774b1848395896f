/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs one piece of work on several threads at once. */
#pragma once

#include "config/option.h"

/*
 * Calls @work with each index below @count, which is at most LIST_MAX; index 0 is the calling thread's.
 * If one of them fails, or cannot be started, it calls @stop so that the others return at once. Only
 * the latter failure is put in @err.
 */
void threads_run(void *subject, unsigned count, int (*work)(void *subject, unsigned index),
		 void (*stop)(void *subject, bool at_once), struct error *err);
