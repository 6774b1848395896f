/* SPDX-License-Identifier: BSD-2-Clause */
/* Every command, in the order of --help and of the manual page. */
#pragma once

#include "cli/command.h"

extern const struct command *const commands[];
extern const size_t command_count;
