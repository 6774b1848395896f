/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts of a text report that every command shares. */
#include "report/text.h"

#include "report/label.h"
#include "report/show.h"

const char *text_not_rdma(const json_t *end)
{
	return json_is_false(json_object_get(end, "rdma")) ? "This is not RDMA hardware: " : "";
}

void text_remarks(FILE *out, const json_t *object, const struct remark *remarks)
{
	for (const struct remark *r = remarks; r->path; r++) {
		const json_t *value = value_at(object, r->path);

		if (json_number_value(value) && r->show)
			fprintf(out, r->format, r->show(json_number_value(value)).text);
		else if (json_is_true(value) || json_string_length(value))
			fprintf(out, r->format, value_label(value).text);
	}
}

static void print_end(FILE *out, const json_t *end)
{
	static const struct remark remarks[] = { { "port", ":%s", show_whole },
						 { "address", " (%s)" },
						 { 0 } };

	if (count_at(end, "adapters") > 1) {
		fprintf(out, "%s (%zu adapters)", label_at(end, "host").text, count_at(end, "adapters"));
		return;
	}
	fprintf(out, "%s %s", label_at(end, "host").text, label_at(end, "device").text);
	text_remarks(out, end, remarks);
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
	fputs(number_at(near, "line_gbps") && count_at(near, "adapters") > 1 ? " in all\n\n" : "\n\n", out);
}

void text_row_end(FILE *out, const json_t *row)
{
	static const struct remark remarks[] = {
		{ "cut_short", "  cut short" },
		{ "starved", "  starved" },
		{ "lost", "  %s lost", show_count },
		{ 0 },
	};
	const json_t *settings = json_object_get(row, "settings");

	if (!row_has_status(row, "ok"))
		fprintf(out, "  %s", label_at(row, "status").text);
	if (row_has_status(row, "unsupported"))
		fprintf(out, ": %s", label_at(row, "reason").text);
	if (flag_at(settings, "emulated"))
		fputs("  emulated", out);
	else if (text_is(settings, "fabric", "efa-direct"))
		fputs("  efa-direct", out);
	text_remarks(out, row, remarks);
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
