/* SPDX-License-Identifier: BSD-2-Clause */
/* From a matrix's bad links to the fewest causes, each confirmed by testing it again. */
#pragma once

#include "cluster/diagnosis.h"

/* Hides from the pass's matrix what earlier flows have blamed, and settles the standard. */
void diagnose_open(struct diagnosis *diagnosis, struct sweep_pass *pass);
void diagnose_close(struct diagnosis *diagnosis);

/* Fills in diagnosis->judgement.faults and diagnosis->left. @best is the fastest rail like it, or itself. */
void diagnose(struct diagnosis *diagnosis, struct diagnosis *best);
