/* SPDX-License-Identifier: BSD-2-Clause */
/* What a sweep of settings comes to: the best, and the cheapest that is nearly as good. */
#pragma once

#include "report/label.h"

/* A new copy of a row's sweep, with the option that changes fastest last. */
json_t *sweep_in_order(const json_t *setting);

/* "queues 4, depth 8", for a row's sweep. */
struct label sweep_label(const json_t *setting);

/* A new row with no more than row_name() needs, and without the options that were swept. */
json_t *sweep_subject(const json_t *row);

/* A new array: the document's sweeps, with an entry for each operation and size. */
json_t *sweeps_summarise(const json_t *result);

/* The sentence for one of those entries. */
struct label sweep_verdict(const json_t *entry);
