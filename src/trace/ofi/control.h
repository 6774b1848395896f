/* SPDX-License-Identifier: BSD-2-Clause */
/* What the hooks for libfabric's control calls share. */
#pragma once

#include "trace/ofi/fids.h"

/* Times @call, and has its value. */
#define TIMED(name, call)                                                                                    \
	__extension__({                                                                                      \
		static struct timed_call timed = { #name };                                                  \
		struct fabric_timer timer = fabric_enter(&timed);                                            \
		__auto_type result = (call);                                                                 \
		fabric_leave(&timer, result);                                                                \
		result;                                                                                      \
	})

#define REAL_OF(object) (fid_record(object)->real)

/* Whether a call that has just returned @rc has opened something for the program itself. */
static inline bool opened(int rc)
{
	return !rc && thread.counts;
}

/* clang-format off */
#define TABLE(hooks) { &(hooks), sizeof(hooks) }
#define TABLES(...) { __VA_ARGS__, { 0 } }

/* A call that is only timed. @member leads from the record's real to its function. */
#define ONLY_TIMED(name, type, member, arguments, ...) \
	static type hook_##name(__VA_ARGS__) \
	{ \
		return TIMED(name, REAL_OF(object).member arguments); \
	}
/* clang-format on */

/* Every object's fi_close(). */
int hook_close(struct fid *fid);
