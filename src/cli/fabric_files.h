/* SPDX-License-Identifier: BSD-2-Clause */
/* The options --topology and --routes, which several commands have. */
#pragma once

#include "config/option.h"

struct fabric_files {
	const char *topology, *routes;
};

extern const struct option_row fabric_file_options[];
