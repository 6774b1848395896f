/* SPDX-License-Identifier: BSD-2-Clause */
/* The library and the tracer leave the program's errno as it was. */
#pragma once

#include <errno.h>

static inline void restore_errno(const int *saved)
{
	errno = *saved;
}

/* errno gets its present value back when the enclosing block is left. */
#define KEEP_ERRNO const int saved_errno __attribute__((cleanup(restore_errno), unused)) = errno
