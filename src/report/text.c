/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts of a text report that every command shares. */
#include "report/text.h"

#include "report/label.h"

const char *text_not_rdma(const json_t *end)
{
	return json_is_false(json_object_get(end, "rdma")) ? "This is not RDMA hardware: " : "";
}

static void print_end(FILE *out, const json_t *end)
{
	fprintf(out, "%s %s", label_at(end, "host").text, label_at(end, "device").text);
	if (json_object_get(end, "port"))
		fprintf(out, ":%.0f", number_at(end, "port"));
	if (*text_at(end, "address"))
		fprintf(out, " (%s)", label_at(end, "address").text);
}

void text_ends(FILE *out, const json_t *result)
{
	const json_t *near = item_at(result, "ends", END_NEAR), *far = item_at(result, "ends", END_FAR);

	fputs(text_not_rdma(near), out);
	if (text_is(result, "command", "perftest"))
		fputs("Measured by perftest:", out);
	print_end(out, near);
	if (far) {
		fputs(" to ", out);
		print_end(out, far);
	}
	if (*text_at(near, "link") || *text_at(near, "library"))
		fprintf(out, ", %s", label_at(near, *text_at(near, "link") ? "link" : "library").text);
	if (number_at(near, "line_gbps"))
		fprintf(out, " at %g Gb/s",
			MIN(number_at(near, "line_gbps"), number_at(far, "line_gbps") ?: 1e9));
	fputs("\n\n", out);
}

void text_row_end(FILE *out, const json_t *row)
{
	const json_t *settings = json_object_get(row, "settings");

	if (!row_has_status(row, "ok"))
		fprintf(out, "  %s", label_at(row, "status").text);
	if (row_has_status(row, "unsupported"))
		fprintf(out, ": %s", label_at(row, "reason").text);
	if (flag_at(settings, "emulated"))
		fputs("  emulated", out);
	else if (text_is(settings, "fabric", "efa-direct"))
		fputs("  efa-direct", out);
	if (flag_at(row, "cut_short"))
		fputs("  cut short", out);
	if (flag_at(row, "starved"))
		fputs("  starved", out);
	if (number_at(row, "lost"))
		fprintf(out, "  %s lost", show_count(number_at(row, "lost")).text);
	fputc('\n', out);
}

void text_problem(FILE *out, const char *kind, const json_t *problem)
{
	fprintf(out, "rdmameter: %s", kind);
	if (*text_at(problem, "step"))
		fprintf(out, " in step '%s'", label_at(problem, "step").text);
	fprintf(out, ": %s\n", label_at(problem, "message").text);
	if (*text_at(problem, "remedy"))
		fprintf(out, "           %s\n", label_at(problem, "remedy").text);
}
