/* SPDX-License-Identifier: BSD-2-Clause */
/* The results of topology and locate as text. */
#include "report/expect.h"
#include "report/outcome.h"
#include "report/show.h"
#include "report/text.h"

enum { MOST_FINDINGS = 100 };

static void print_count(FILE *out, double count, const char *one, const char *several, const char *after)
{
	fprintf(out, "%.0f %s%s", count, count == 1 ? one : several, after);
}

static void print_counts(FILE *out, const json_t *result)
{
	const json_t *counts = json_object_get(result, "topology");

	if (!counts) {
		fputs("There is no topology, so only hosts and pairs can be named.\n", out);
		return;
	}
	print_count(out, number_at(counts, "switches"), "switch", "switches", " in ");
	print_count(out, number_at(counts, "tiers"), "tier", "tiers", ", ");
	print_count(out, number_at(counts, "adapters"), "adapter", "adapters", ", ");
	print_count(out, number_at(counts, "hosts"), "named host", "named hosts", " and ");
	print_count(out, number_at(counts, "cables"), "cable", "cables",
		    flag_at(counts, "routes") ? ", with routes\n" : "\n");
}

static size_t print_findings(FILE *out, const json_t *result)
{
	json_auto_t *findings = expect_other_findings(result);
	size_t count = json_array_size(findings);

	fputc('\n', out);
	for (size_t i = 0; i < MIN(count, MOST_FINDINGS); i++)
		fprintf(out, "%s\n    %s\n", label_at(json_array_get(findings, i), "message").text,
			label_at(json_array_get(findings, i), "remedy").text);
	if (count > MOST_FINDINGS)
		fprintf(out, "And %zu more, which the JSON document has.\n", count - MOST_FINDINGS);
	return count;
}

static void topology_closing(FILE *out, const json_t *result)
{
	if (count_at(result, "remarks"))
		fputs("\nUnusual, and not taken for faults:\n", out);
	for_each_at(remark, result, "remarks")
		fprintf(out, "  %s\n", value_label(remark).text);
	if (print_findings(out, result))
		return;
	if (text_is(json_object_get(result, "topology"), "format", "slurm"))
		fputs("Nothing is wrong in it, but it has no rates or rails to compare.\n", out);
	else
		fputs("As far as it gives rates and devices, no cable is slow or on the wrong rail.\n", out);
}

static void locate_row(FILE *out, const json_t *result UNUSED, const json_t *row)
{
	if (text_is(row, "test", "locate"))
		fprintf(out, "Links measured: %.0f, of which bad: %.0f\n", number_at(row, "links"),
			number_at(row, "bad"));
}

static void locate_closing(FILE *out, const json_t *result)
{
	if (print_findings(out, result))
		return;
	if (count_at(result, "not_judged") || result_has_error(result))
		fputs("Nothing is blamed, but not all could be judged.\n", out);
	else
		fputs("No host, cable or switch that these links cross is at fault.\n", out);
}

const struct view topology_view = { .heading = print_counts, .closing = topology_closing };
const struct view locate_view = { print_counts, locate_row, locate_closing };
