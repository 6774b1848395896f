/* SPDX-License-Identifier: BSD-2-Clause */
/* adapters --list: this host's map, with nothing measured. */
#pragma once

#include "config/settings.h"

/* Adds this end, "adapters" and "gpus" to @result. Sets *@must_exit as client_run() does. */
int map_list(const struct settings *settings, json_t *result, bool *must_exit, struct error *err);
