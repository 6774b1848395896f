/* SPDX-License-Identifier: BSD-2-Clause */
/* Prints the banner and the QPs' addresses. */
#pragma once

#include "compat/perftest/rules.h"
#include "engine/test.h"

#define RULE "---------------------------------------------------------------------------------------\n"

struct banner {
	const struct options *options;
	const struct perftest_params *params;
	json_t *info; /* is given the facts that the JSON file repeats */
};

void banner_print(const struct banner *banner, const struct test_side *side);
