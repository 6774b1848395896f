/* SPDX-License-Identifier: BSD-2-Clause */
/* Groups and rails in a saved result, whose run may not have looked for them. */
#pragma once

#include "fabric/matrices.h"

/* Adds slow_group and slow_rail findings for what location has left, unless the result has its own. */
void group_findings_add(json_t *result, const struct test_matrices *matrices, const char *measured);
