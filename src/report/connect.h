/* SPDX-License-Identifier: BSD-2-Clause */
/* The rows of connect and register as text. */
#pragma once

#include "report/text.h"

extern const struct view connect_view, register_view;

/* One line on the result's first batch of connections, in the columns of a survey. */
void connect_survey_line(FILE *out, const json_t *result);
