/* SPDX-License-Identifier: BSD-2-Clause */
/* Brings a result's findings into line with what location has found. */
#pragma once

#include "fabric/findings.h"

/* A new array for an evidence's @on_bad_path, from @result's findings of kind slow_path and slow_group. */
bool *findings_list_bad_paths(const json_t *result, const struct evidence *evidence);

/* The run has not retested the latency of hosts and groups with low bandwidth, so their slow links are left
 * out. */
void findings_hide_blamed_links(const json_t *result, struct evidence *evidence);

/* Moves the hosts, pairs and groups that were blamed for a cable or a switch to "replaced"; adds the faults.
 */
void findings_revise(json_t *result, const struct evidence *evidence, const struct location *location,
		     const char *measured);

/* Bad links that no fault and no finding accounts for become findings of pairs, or are not judged. */
void findings_add_pairs(json_t *result, const struct evidence *evidence, const char *measured);

/* All of it, for links that were each measured alone: the fabric, the hosts, cables, switches and pairs. */
void locate_links(json_t *result, const struct fabric *fabric, struct measured_link *links, size_t count,
		  float limit, const char *measured);
