/* SPDX-License-Identifier: BSD-2-Clause */
/* Warnings of the compatible commands. */
#pragma once

#include "util/base.h"

/* One line, to standard error. */
PRINTF(1, 2) void output_warn(const char *format, ...);
