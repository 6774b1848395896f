/* SPDX-License-Identifier: BSD-2-Clause */
/* The options of the test connect. */
#include "config/connect.h"

const char *const method_names[] = { "cm", "cm-no-qp", "manual", "fabric", "auto", NULL };
static const char *const offered_methods[] = { "cm", "cm-no-qp", "manual", "fabric", NULL };

const char *const step_names[] = {
	"create_id",  "bind_addr",  "resolve_addr", "resolve_route",
	"create_qp",  "qp_init",    "qp_rtr",	    "qp_rts",
	"connect",    "establish",  "total",	    "first_message",
	"disconnect", "destroy_qp", "destroy_id",   NULL,
};

#define AT(field) .offset = offsetof(struct conn_lists, field)

/* clang-format off */
const struct option_row connect_list_options[] = {
	{ "count", OPTION_NUMBERS, AT(counts), .min = 1, .max = MAX_QUEUES, .preset = "100", .value = "LIST",
	  .help = "Connections to make, all of which are held open" },
	{ "depth", OPTION_NUMBERS, AT(depths), .min = 1, .max = MAX_QUEUES, .preset = "1", .value = "LIST",
	  .help = "Connections that each thread makes at once" },
	{ "method", OPTION_WORDS, AT(methods), .words = offered_methods, .value = "LIST",
	  .help = "cm, cm-no-qp, manual, fabric, or all (the first with QPs that both ends have)" },
	{ 0 },
};
/* clang-format on */
