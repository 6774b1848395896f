/* SPDX-License-Identifier: BSD-2-Clause */
/* Sorts numbers, and takes their median. */
#pragma once

#include <stddef.h>

void sort_values(double *values, size_t count);

/* Sorts @values. NAN if there are none. */
double median_of_values(double *values, size_t count);
