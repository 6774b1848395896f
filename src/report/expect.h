/* SPDX-License-Identifier: BSD-2-Clause */
/* Judges results by the thresholds of --expect. */
#pragma once

#include "config/option.h"

#include <stdio.h>

/* Fails if a threshold cannot be read, or if @command, unless it is NULL, never gives its figure. */
int expect_check(const struct texts *thresholds, const char *command, struct error *err);

/*
 * Gives each of the array @results its "expectations", a finding for each that it missed, and an entry in
 * not_judged for each that cannot be judged, in place of any that it had. Fails with code "usage" if a
 * threshold can be applied to no row of any of them.
 */
int expect_judge(const struct texts *thresholds, json_t *results, struct error *err);

/* A new array of the findings of @result that are not missed thresholds. */
json_t *expect_other_findings(const json_t *result);

/* A new array of the expectations that any of the array @results missed. */
json_t *expect_missed(const json_t *results);

/* A line for each expectation of @result, or only for those not met; and for all that was not judged. */
void expect_print(FILE *out, const json_t *result, bool only_unmet);

/* One line for the array @results: whether all thresholds were met, or one was missed, or not judged. */
void expect_print_outcome(FILE *out, const json_t *results);
