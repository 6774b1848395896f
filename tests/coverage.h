/* SPDX-License-Identifier: BSD-2-Clause */
/* scripts/coverage puts this before every file, since a process that leaves by _exit() saves no counts. */
#pragma once

#include <unistd.h>

void __gcov_dump(void); // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#define _exit(status) (__gcov_dump(), _exit(status))
