/* SPDX-License-Identifier: BSD-2-Clause */
/* The doctor's checks as text: a line for each, under its host, and a remedy under each fault. */
#include "report/expect.h"
#include "report/outcome.h"
#include "report/rows.h"
#include "report/text.h"

static void doctor_closing(FILE *out, const json_t *result)
{
	json_auto_t *findings = expect_other_findings(result);
	size_t faults = json_array_size(findings);

	for_each_row(row, result) {
		const json_t *before = item_at(result, "results", index_of(row) - 1);

		if (!json_equal(json_object_get(row, "end"), json_object_get(before, "end")))
			fprintf(out, "%s%s\n", before ? "\n" : "",
				list_label(json_object_get(row, "hosts"), " and ").text);
		fprintf(out, "  %-4s %-12s %s\n", row_check_verdict(row), label_at(row, "step").text,
			label_at(row, "message").text);
		if (*text_at(row, "remedy"))
			fprintf(out, "  %-17s remedy: %s\n", "", label_at(row, "remedy").text);
	}
	if (faults)
		fprintf(out, "\n%zu %s found.\n", faults, faults == 1 ? "fault was" : "faults were");
	else if (!result_has_error(result))
		fputs("\nNo fault was found.\n", out);
}

const struct view doctor_view = { .closing = doctor_closing };
