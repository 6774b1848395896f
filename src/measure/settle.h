/* SPDX-License-Identifier: BSD-2-Clause */
/* Ends a timed window early, once its figure has settled. */
#pragma once

#include "engine/side.h"

/* The sampler that does so for @side, which leads. */
struct sampler settle_sampler(struct test_side *side);
