/* SPDX-License-Identifier: BSD-2-Clause */
/* Gives a document from a file the form that all its readers rely on. */
#pragma once

#include "util/error.h"

/* Also writes each whole number as an integer. @name is only for messages. */
int result_check(const char *name, json_t *result, struct error *err);

/* A new document for rows that were saved without one: it has no command line and no time. */
json_t *result_of_rows(const char *command);
