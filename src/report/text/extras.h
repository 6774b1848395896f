/* SPDX-License-Identifier: BSD-2-Clause */
/* What may follow the table of any command. */
#pragma once

#include "util/error.h"

#include <stdio.h>

/* The distribution of a row's latency_ns, as bars. */
void text_histogram(FILE *out, const json_t *latency);

/* The centre and the range of each row that was repeated. */
void text_repeats(FILE *out, const json_t *result);

/* When the slowest samples of latency came, and what may explain them. */
void text_tails(FILE *out, const json_t *result);
