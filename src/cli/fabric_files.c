/* SPDX-License-Identifier: BSD-2-Clause */
/* The options --topology and --routes. */
#include "cli/fabric_files.h"

#define AT(field) .offset = offsetof(struct fabric_files, field)

const struct option_row fabric_file_options[] = {
	{ "topology", OPTION_TEXT, AT(topology), .value = "FILE",
	  .help = "The output of ibnetdiscover, Slurm's topology.conf, or a CSV list of cables" },
	{ "routes", OPTION_TEXT, AT(routes), .value = "FILE",
	  .help = "The output of dump_fts; leave it out if routing is adaptive" },
	{ 0 },
};
