/* SPDX-License-Identifier: BSD-2-Clause */
/* One thread's share of an end. For end.c only. */
#pragma once

#include "engine/test.h"

/* Empty, with every page present; NULL when out of memory. Release it with free(). */
struct rdmm_hist *new_hist(void);

/* Sets up end->strands[@index]. strand_free() is safe after a failure. */
int strand_init(struct end *end, unsigned index, struct error *err);
void strand_free(struct strand *strand);

/* Takes @step on the calling thread, kept to the strand's CPUs. Fails into lane->error. */
int strand_step(struct strand *strand, enum end_step step);
