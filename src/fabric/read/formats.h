/* SPDX-License-Identifier: BSD-2-Clause */
/* The reader of each format. One starts at the current line, which it has recognised, and reads to the end.
 */
#pragma once

#include "fabric/read/lines.h"
#include "fabric/topology.h"

bool ibnetdiscover_starts(const char *line);
int ibnetdiscover_read(struct topology *topology, struct lines *lines);

bool slurm_conf_starts(const char *line);
int slurm_conf_read(struct topology *topology, struct lines *lines);

bool cable_list_starts(const char *line);
int cable_list_read(struct topology *topology, struct lines *lines);

bool dump_fts_starts(const char *line);
int dump_fts_read(struct topology *topology, struct lines *lines);

/* What the InfiniBand tools print on standard error, which is often saved with the rest. */
bool is_ib_tool_warning(const char *line);
