/* SPDX-License-Identifier: BSD-2-Clause */
/* Says in plain words why a figure is what it is, from what its row records. */
#pragma once

#include <jansson.h>

/* Adds the row's share of the line rate, and any warnings that it calls for to @result. */
void advise(json_t *result, json_t *row);
