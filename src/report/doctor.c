/* SPDX-License-Identifier: BSD-2-Clause */
/* The doctor's checks as text: a line for each, under its host, and a remedy under each fault. */
#include "report/doctor.h"

#include "report/rows.h"
#include "util/text.h"

static void print_check(FILE *out, const json_t *row)
{
	const json_t *passed = json_object_get(row, "passed");

	fprintf(out, "  %-4s %-12s %s\n",
		!passed		       ? "-"
		: json_is_true(passed) ? "ok"
				       : "BAD",
		label_at(row, "step").text, label_at(row, "message").text);
	if (*text_at(row, "remedy"))
		fprintf(out, "  %-17s remedy: %s\n", "", label_at(row, "remedy").text);
}

static void doctor_closing(FILE *out, const json_t *result)
{
	size_t faults = json_array_size(json_object_get(result, "findings")), i;
	const json_t *last = NULL, *row;

	json_array_foreach(json_object_get(result, "results"), i, row) {
		if (!json_equal(json_object_get(row, "end"), json_object_get(last, "end"))) {
			fprintf(out, "%s%s\n", last ? "\n" : "",
				list_label(json_object_get(row, "hosts"), " and ").text);
		}
		print_check(out, row);
		last = row;
	}
	if (faults)
		fprintf(out, "\n%zu %s found.\n", faults, faults == 1 ? "fault was" : "faults were");
	else if (!json_is_object(json_object_get(result, "error")))
		fputs("\nNo fault was found.\n", out);
}

const struct view doctor_view = { .closing = doctor_closing };
