/* SPDX-License-Identifier: BSD-2-Clause */
/* What sets one end of a cluster apart from the others on its rail. */
#pragma once

#include <jansson.h>

/* Adds a sentence to @list for each. The rail is @count of @ends from @first; @which counts within it. */
void host_diff_list(json_t *list, const json_t *ends, size_t first, size_t count, size_t which);
