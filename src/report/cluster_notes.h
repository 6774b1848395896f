/* SPDX-License-Identifier: BSD-2-Clause */
/* What a cluster's verdict says besides its findings, for the text and the page alike. */
#pragma once

#include "util/json.h"

/* A new array of sentences: on oversubscription, and on the links that the pattern leaves out. */
json_t *cluster_notes(const json_t *result);
