/* SPDX-License-Identifier: BSD-2-Clause */
/* Readings of a run in progress. For end.c only. */
#pragma once

#include "engine/test.h"

/* Call it each time TIMER_READING expires. Returns false if the sampler wants the run ended. */
bool collect_reading(struct test_side *side);
