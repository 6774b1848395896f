/* SPDX-License-Identifier: BSD-2-Clause */
/* A comparison in words and tables. */
#include "model/result.h"
#include "model/text.h"
#include "report/compare.h"
#include "report/rows.h"
#include "report/table.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

enum { MOST_NAMED = 10 };

static bool has_verdict(const json_t *change, const char *verdict)
{
	return strcmp(text_at(change, "verdict"), verdict) == 0;
}

static bool is_judged(const json_t *change)
{
	return json_is_true(json_object_get(change, "judged"));
}

static double percent_worse(const json_t *change)
{
	return number_at(change, "change_percent") *
	       (figure_named(text_at(change, "figure"))->higher_is_better ? -1 : 1);
}

static const char *verdict_words(const json_t *change)
{
	if (has_verdict(change, "worse"))
		return is_judged(change) ? "REGRESSION" : "worse, but not judged";
	return has_verdict(change, "better")	      ? "better"
	       : has_verdict(change, "noise_unknown") ? "noise unknown"
	       : has_verdict(change, "within_noise")  ? "within the noise"
						      : "under the threshold";
}

static void add_percent(json_t *table, const char *format, const json_t *value)
{
	table_cell(table, json_is_number(value) ? format : "-", json_number_value(value));
}

static void add_changes(json_t *tables, const json_t *changes)
{
	json_t *table = table_add(tables, "Changes"), *change;
	size_t i;

	table_heading(table, "row|figure|>old|>new|>change|>noise|verdict");
	json_array_foreach(changes, i, change) {
		const struct figure *shown = figure_named(text_at(change, "figure"));

		table_line(table);
		table_cell(table, "%s", row_name(change, NAME_WHOLE).text);
		table_cell(table, "%s", shown->title);
		table_cell(table, "%s",
			   figure_show(shown, number_at(json_object_get(change, "old"), "value")).text);
		table_cell(table, "%s",
			   figure_show(shown, number_at(json_object_get(change, "new"), "value")).text);
		add_percent(table, "%+.1f%%", json_object_get(change, "change_percent"));
		add_percent(table, "\u00b1%.1f%%", json_object_get(change, "uncertainty_percent"));
		table_cell(table, "%s", verdict_words(change));
	}
}

static void add_unmatched(json_t *tables, const json_t *comparison)
{
	json_t *table = table_add(tables, "Rows that only one side measured"), *row;
	size_t i;

	table_heading(table, "row|only in");
	for (int side = OLD; side <= NEW; side++) {
		json_array_foreach(json_object_get(comparison, side == OLD ? "only_old" : "only_new"), i,
				   row) {
			table_line(table);
			table_cell(table, "%s", row_name(row, NAME_WHOLE).text);
			table_cell(table, side == OLD ? "old" : "new");
		}
	}
}

static void add_differences(json_t *tables, const json_t *differences)
{
	json_t *table = table_add(tables, "What else differs"), *each;
	size_t i;

	table_heading(table, "what|old|new|where");
	json_array_foreach(differences, i, each) {
		table_line(table);
		table_cell(table,
			   strcmp(text_at(each, "scope"), "responder_settings") == 0 ? "responder's %s"
										     : "%s",
			   text_at(each, "key"));
		table_cell(table, "%s", value_label(json_object_get(each, "old")).text);
		table_cell(table, "%s", value_label(json_object_get(each, "new")).text);
		table_cell(table, number_at(each, "count") > 1 ? "%s and %.0f more" : "%s",
			   text_at(each, "first"), number_at(each, "count") - 1);
	}
}

json_t *comparison_tables(const json_t *comparison)
{
	json_t *tables = json_array();

	add_changes(tables, json_object_get(comparison, "changes"));
	add_unmatched(tables, comparison);
	add_differences(tables, json_object_get(comparison, "differences"));
	for (size_t i = json_array_size(tables); i--;)
		if (table_lines(json_array_get(tables, i)) == 1)
			json_array_remove(tables, i);
	return tables;
}

static PRINTF(2, 3) void say(json_t *sentences, const char *format, ...)
{
	char text[1400];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	json_array_append_new(sentences, text_to_json(text));
}

struct census {
	size_t judged, unknown, unknown_worse, lopsided, blurred;
};

static struct census take_census(const json_t *comparison)
{
	double threshold = number_at(comparison, "threshold_percent");
	struct census n = { 0 };
	json_t *change;
	size_t i;

	json_array_foreach(json_object_get(comparison, "changes"), i, change) {
		if (!is_judged(change))
			continue;
		n.judged++;
		n.unknown += has_verdict(change, "noise_unknown");
		n.unknown_worse += has_verdict(change, "noise_unknown") && percent_worse(change) > threshold;
		n.lopsided += (number_at(json_object_get(change, "old"), "repeats") > 1) !=
			      (number_at(json_object_get(change, "new"), "repeats") > 1);
		n.blurred += has_verdict(change, "within_noise") &&
			     percent_worse(change) + number_at(change, "uncertainty_percent") > threshold;
	}
	return n;
}

static void add_caveats(json_t *said, const json_t *comparison, const struct census *n)
{
	double threshold = number_at(comparison, "threshold_percent");

	if (n->unknown)
		say(said, "With single runs the noise is unknown, so no change is called a regression: "
			  "measure with --repeat 5.");
	if (n->unknown_worse)
		say(said, "Figures of single runs that are more than %g%% worse: %zu of %zu.", threshold,
		    n->unknown_worse, n->unknown);
	if (n->lopsided)
		say(said, "One side is a single run. Its own noise is unknown, and is taken to be the other "
			  "side's.");
	if (n->blurred)
		say(said,
		    "Figures too noisy to rule out a loss of %g%%: %zu of %zu. Raise --repeat or --time.",
		    threshold, n->blurred, n->judged);
	if (n->unknown < n->judged)
		say(said,
		    "A regression is worse by more than %g%%, and by more than the noise at %.4g%% "
		    "confidence.",
		    threshold, number_at(comparison, "confidence_percent"));
	for (int side = OLD; side <= NEW; side++) {
		const char *name = side == OLD ? "old" : "new";
		const json_t *error = json_object_get(json_object_get(comparison, name), "error");

		if (json_is_object(error))
			say(said, "The %s run ended early: %s", name, text_at(error, "message"));
	}
}

json_t *comparison_verdict(const json_t *comparison)
{
	const json_t *findings = json_object_get(comparison, "findings");
	struct census n = take_census(comparison);
	size_t count = json_array_size(findings);
	json_t *said = json_array();

	if (count)
		say(said, "%zu regression%s", count, count == 1 ? "" : "s");
	else
		say(said, json_is_object(json_object_get(comparison, "error")) ? "Nothing could be compared"
			  : n.judged && n.unknown == n.judged		       ? "No verdict"
			  : n.unknown || n.blurred ? NO_REGRESSION " beyond the noise"
						   : NO_REGRESSION);
	for (size_t i = 0; i < MIN(count, MOST_NAMED); i++)
		say(said, "%s", text_at(json_array_get(findings, i), "message"));
	if (count > MOST_NAMED)
		say(said, "And %zu more.", count - MOST_NAMED);
	add_caveats(said, comparison, &n);
	return said;
}

static void print_line(FILE *out, const char *before, const char *text, const char *after, bool markdown)
{
	fputs(before, out);
	if (markdown)
		markdown_text(out, text);
	else
		fputs(text, out);
	fputs(after, out);
}

void comparison_print(FILE *out, const json_t *comparison, bool markdown)
{
	json_t *verdict = comparison_verdict(comparison), *tables = comparison_tables(comparison), *each;
	size_t i;

	print_line(out, markdown ? "## " : "", json_string_value(json_array_get(verdict, 0)), " from ",
		   markdown);
	print_line(out, "", text_at(json_object_get(comparison, "old"), "file"), " to ", markdown);
	print_line(out, "", text_at(json_object_get(comparison, "new"), "file"), markdown ? "\n\n" : "\n",
		   markdown);
	json_array_remove(verdict, 0);
	json_array_foreach(verdict, i, each)
		print_line(out, markdown ? "- " : "  ", json_string_value(each) ?: "", "\n", markdown);
	json_array_foreach(tables, i, each) {
		fprintf(out, markdown ? "\n### %s\n\n" : "\n%s:\n", text_at(each, "title"));
		(markdown ? table_print_markdown : table_print)(out, each);
	}
	json_decref(verdict);
	json_decref(tables);
}
