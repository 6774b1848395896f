/* SPDX-License-Identifier: BSD-2-Clause */
/* The result of clock as text. */
#include "report/label.h"
#include "report/text.h"

static void clock_row(FILE *out, const json_t *result, const json_t *row)
{
	(void)result;
	fprintf(out, "source       %s\n", label_at(row, "source").text);
	fprintf(out, "rate         %.3f MHz\n", number_at(row, "rate_hz") / 1e6);
	fprintf(out, "resolution   %s\n", show_ns(number_at(row, "resolution_ns")).text);
	fprintf(out, "cost         %s a reading\n", show_ns(number_at(row, "cost_ns")).text);
	fprintf(out, "drift        %.2f ppm against the monotonic clock\n", number_at(row, "drift_ppm"));
	if (number_at(row, "processors") < 2)
		fputs("backwards    not tested: only one CPU is allowed\n", out);
	else
		fprintf(out, "backwards    %.0f times in %.0f hand-overs between %.0f CPUs\n",
			number_at(row, "backward_steps"), number_at(row, "comparisons"),
			number_at(row, "processors"));
	fprintf(out, "verdict      %s\n", flag_at(row, "trusted") ? "good" : "cannot be trusted");
}

const struct view clock_view = { .row = clock_row };
