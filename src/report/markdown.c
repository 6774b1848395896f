/* SPDX-License-Identifier: BSD-2-Clause */
/* The format --markdown, which compare has. */
#include "report/compare/print.h"
#include "report/format.h"

static int print_comparison(FILE *out, const struct saved_runs *runs)
{
	comparison_print(out, runs->comparison, true);
	return 0;
}

const struct format markdown_format = { "markdown", "Print it as Markdown", .compare = print_comparison };
