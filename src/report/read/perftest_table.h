/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the tables that perftest 6.06 to 6.29 and our compatible commands print. */
#pragma once

#include "util/error.h"

/* Returns a document as result_parse() does. */
json_t *perftest_read_tables(const char *name, const char *text, struct error *err);
