/* SPDX-License-Identifier: BSD-2-Clause */
/* Results in Prometheus's text format, for node_exporter's textfile collector. */
#pragma once

#include "util/error.h"

#include <stdio.h>

/* Where two of the array @results give the same series, the later one's stands. */
void prometheus_print(FILE *out, const json_t *results);
