/* SPDX-License-Identifier: BSD-2-Clause */
/* What the survey takes from the text of connect. */
#pragma once

#include "report/table.h"

/* One line on the result's first batch of connections, in the survey's @columns. */
void connect_survey_line(FILE *out, const json_t *result, const struct column *columns);
