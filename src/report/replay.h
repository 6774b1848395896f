/* SPDX-License-Identifier: BSD-2-Clause */
/* A saved result as text or CSV, as its command printed it. */
#pragma once

#include "report/text.h"

void replay_text(FILE *out, const json_t *result, bool histograms);

/* Without the heading. @file, unless it is NULL, fills a last column. */
void replay_csv(FILE *out, const json_t *result, const char *file);
