/* SPDX-License-Identifier: BSD-2-Clause */
/* Sorts numbers, and takes their median. */
#include "util/values.h"

#include <math.h>
#include <stdlib.h>

static int compare_values(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void sort_values(double *values, size_t count)
{
	qsort(values, count, sizeof *values, compare_values);
}

double median_of_values(double *values, size_t count)
{
	sort_values(values, count);
	return count ? (values[count / 2] + values[(count - 1) / 2]) / 2 : NAN;
}
