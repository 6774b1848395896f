/* SPDX-License-Identifier: BSD-2-Clause */
/* Warns of a faster port that the chosen path does not use. */
#pragma once

#include "host/path.h"

/* Adds the warning faster_port to @result for what would have been chosen before @path, had it worked. */
void path_search_warn(const struct path_search *search, const struct path *path, json_t *result);
