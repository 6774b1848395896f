/* SPDX-License-Identifier: BSD-2-Clause */
/* The doctor's checks as JSON: in the far end's message, as rows, and as a result's verdict. */
#pragma once

#include "control/session.h"
#include "host/checkup.h"

enum { BOTH_ENDS = -1 };

json_t *checks_to_json(const struct checks *checks);
void checks_from_json(struct checks *checks, const json_t *message);

/* Returns the new row. */
json_t *doctor_add_row(json_t *rows, const struct session *session, int end, const struct check *check);

/* Adds the rows of the host at @end, as --device, --require-adapters, --require-rate and --skip have them. */
void doctor_add_host_rows(json_t *rows, const struct session *session, int end, const struct checks *checks);

/* Adds to @result a finding for each fault among its rows, and to its not_judged what was not checked. */
void doctor_judge(json_t *result);
