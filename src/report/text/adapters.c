/* SPDX-License-Identifier: BSD-2-Clause */
/* The command adapters on one screen. */
#include "report/adapters.h"
#include "report/outcome.h"
#include "report/text.h"

#include <string.h>

static void adapters_closing(FILE *out, const json_t *result)
{
	const json_t *first = item_at(result, "results", 0), *near = item_at(result, "ends", END_NEAR);

	fprintf(out, "%s%s to %s, %s\n", text_not_rdma(near), label_at(near, "host").text,
		label_at(item_at(result, "ends", END_FAR), "host").text,
		label_at(near, *text_at(near, "link") ? "link" : "library").text);
	adapters_print_tables(out, result, &plain_markup);
	struct label memory = value_label(value_at(first, "settings.memory"));

	/* Each adapter has its own GPU, which the table gives. */
	memory.text[strcspn(memory.text, ":")] = '\0';
	fprintf(out,
		"\nBandwidth is of %s %ss from %s memory. Latency is the median half round trip of a send.\n",
		show_size(number_at(first, "size_bytes")).text, label_at(first, "op").text, memory.text);
	if (!count_at(result, "findings") && !count_at(result, "not_judged") &&
	    !*result_unfinished(result).text)
		fputs("No fault found.\n", out);
}

const struct view adapters_view = { .closing = adapters_closing };
