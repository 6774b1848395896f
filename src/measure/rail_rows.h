/* SPDX-License-Identifier: BSD-2-Clause */
/* A row's adapters: each rail's own figures and counters. */
#pragma once

#include "measure/lat_bw.h"

/* Adds them to @row, if the node lists its rails. One that was not measured has only its names. */
void row_add_adapters(json_t *row, const struct node *node, const struct outcome *outcome);
