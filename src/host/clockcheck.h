/* SPDX-License-Identifier: BSD-2-Clause */
/* Tests whether a clock can be trusted on this machine. */
#pragma once

#include "util/error.h"

#include <rdmameter.h>

struct clock_check {
	double drift_ppm;	 /* of its rate against the monotonic clock's, between two periods */
	double uncertainty_ppm;	 /* what the readings' own cost could explain */
	unsigned cpus;		 /* that were compared */
	uint64_t comparisons;	 /* of a reading with the last one on another CPU */
	uint64_t backward_steps; /* among those */
	double worst_backward_ns;
};

/* rdmm_clock_init(), with an error that a person can read. */
int clock_open(struct rdmm_clock *clock, enum rdmm_clock_source source, struct error *err);

/* Takes about a third of a second, and a little more for each CPU. */
int clock_check_run(const struct rdmm_clock *clock, struct clock_check *check, struct error *err);

/* Fails with code "clock" and the reason, if @check shows a clock that cannot be trusted. */
int clock_check_judge(const struct clock_check *check, struct error *err);
