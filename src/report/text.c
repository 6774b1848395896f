/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts of a text report that every command shares. */
#include "report/text.h"

#include "report/expect.h"
#include "report/rows.h"
#include "result/result.h"
#include "util/quantity.h"
#include "util/text.h"

#include <string.h>

enum { LINE_COLUMNS = 100 };

struct label label_at(const json_t *object, const char *key)
{
	struct label label;

	TEXT_COPY(label.text, text_at(object, key));
	return label;
}

struct shown show_at(const json_t *object, const char *key, struct shown (*show)(double))
{
	return json_is_number(json_object_get(object, key)) ? show(number_at(object, key))
							    : (struct shown){ "-" };
}

void text_closing(FILE *out, const json_t *result, const struct view *view)
{
	json_t *plain = json_copy((json_t *)result);

	json_object_set_new(plain, "findings", expect_other_findings(result));
	if (view->closing)
		view->closing(out, plain);
	json_decref(plain);
	text_repeats(out, result);
	expect_print(out, result, false);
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
	const json_t *ends = json_object_get(result, "ends");
	const json_t *near = json_array_get(ends, END_NEAR), *far = json_array_get(ends, END_FAR);

	if (json_is_false(json_object_get(near, "rdma")))
		fputs("This is not RDMA hardware: ", out);
	if (strcmp(text_at(result, "command"), "perftest") == 0)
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

void text_row_name(FILE *out, const json_t *row)
{
	fprintf(out, "%-9.20s %8s", label_at(row, "op").text,
		show_bytes((uint64_t)number_at(row, "size_bytes")).text);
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
	else if (strcmp(text_at(settings, "fabric"), "efa-direct") == 0)
		fputs("  efa-direct", out);
	if (flag_at(row, "cut_short"))
		fputs("  cut short", out);
	if (flag_at(row, "starved"))
		fputs("  starved", out);
	if (number_at(row, "lost"))
		fprintf(out, "  %s lost", show_count(number_at(row, "lost")).text);
	fputc('\n', out);
}

json_t *settings_in_common(const json_t *result)
{
	json_t *common = NULL, *row, *value;
	const char *key;
	void *next;
	size_t i;

	json_array_foreach(json_object_get(result, "results"), i, row) {
		json_t *settings = json_object_get(row, "settings");

		if (!settings)
			continue;
		common = common ?: sorted_copy(settings);
		json_object_foreach_safe(common, next, key, value)
			if (!json_equal(value, json_object_get(settings, key)))
				json_object_del(common, key);
	}
	return common;
}

void text_common_settings(FILE *out, const json_t *result)
{
	json_t *common = settings_in_common(result), *value;
	const char *key;
	int column = 0;

	json_object_foreach(common, key, value) {
		char item[160] = "";

		if (json_is_false(value) || json_is_null(value))
			continue;
		text_append(item, sizeof item, "%s", key);
		if (json_is_number(value))
			text_append(item, sizeof item, " %.15g", json_number_value(value));
		else if (json_is_string(value))
			text_append(item, sizeof item, " %s", json_string_value(value));
		if (column + strlen(item) > LINE_COLUMNS - 4)
			column = fprintf(out, ",\n         ") - 2;
		else
			column += fprintf(out, column ? "," : "Settings:");
		column += fprintf(out, " %s", TEXT_COPY(item, item));
	}
	if (column)
		fputc('\n', out);
	json_decref(common);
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
