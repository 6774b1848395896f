/* SPDX-License-Identifier: BSD-2-Clause */
/* Merges the traces of a job's ranks into one result. */
#pragma once

#include "report/read/sources.h"

/* Replaces @sources with one merged result, if they are the traces of different ranks of one job. */
void job_merge(struct sources *sources);
