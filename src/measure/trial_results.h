/* SPDX-License-Identifier: BSD-2-Clause */
/* What a trial hands to the client. */
#pragma once

#include "util/error.h"

/* What the client gets from a trial. The far end leaves it empty. */
struct trial_results {
	json_t *rows; /* an array to add to; the caller sets each row's repeat */
	struct error warning;
	struct error verdict; /* it fails the run, but only after the remaining trials */
	void (*keep)(void *context, json_t *rows, bool cut_short); /* optional */
	void *context;
};

/* Has the rows kept, once. A trial calls it before it cleans up, in which a driver may crash. */
static inline void results_keep(struct trial_results *results, bool cut_short)
{
	if (results->keep)
		results->keep(results->context, results->rows, cut_short);
	results->keep = NULL;
}
