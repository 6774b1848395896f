/* SPDX-License-Identifier: BSD-2-Clause */
/* A trace as text. */
#pragma once

#include "report/text.h"

extern const struct view trace_view;

/* "send 8 B to <16 B", for one of the "sizes" of @row. */
struct label trace_size_name(const json_t *row, const json_t *class, int op_columns);
