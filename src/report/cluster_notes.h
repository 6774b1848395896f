/* SPDX-License-Identifier: BSD-2-Clause */
/* What a cluster's verdict says besides its findings, for the text and the page alike. */
#pragma once

#include "report/label.h"

/* A new array of sentences: on oversubscription, and on the links that the pattern leaves out. */
json_t *cluster_notes(const json_t *result);

/* Whether a finding is of a whole rail. */
bool finding_is_of_rail(const json_t *finding);

/* Whether it is of a rail, a group or a path, and so blames none of the hosts that it names. */
bool finding_is_of_many(const json_t *finding);

/* Its hosts as one of Slurm's lists. */
struct label finding_host_list(const json_t *finding);
