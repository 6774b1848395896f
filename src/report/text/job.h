/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts of a trace's text that only a merged job has. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Its first line, its findings and its ranks. */
void text_job(FILE *out, const json_t *result);

/* Who posted how much to whom. */
void text_job_traffic(FILE *out, const json_t *result);
