/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads what --jsonl printed. */
#pragma once

#include "util/error.h"

/* Whether @text begins with a row. */
bool jsonl_starts(const char *text);

/* Returns a document as result_parse() does. */
json_t *jsonl_read(const char *name, const char *text, struct error *err);
