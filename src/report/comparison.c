/* SPDX-License-Identifier: BSD-2-Clause */
/* A comparison in words and tables. */
#include "report/comparer.h"
#include "report/outcome.h"
#include "report/rows.h"
#include "report/table.h"
#include "result/result.h"
#include "util/text.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

enum { MOST_NAMED = 10 };

static bool has_verdict(const json_t *change, const char *verdict)
{
	return strcmp(text_at(change, "verdict"), verdict) == 0;
}

static const char *verdict_words(const json_t *change)
{
	static const char *const words[][2] = {
		{ "worse", "REGRESSION" },
		{ "better", "better" },
		{ "within_noise", "within the noise" },
		{ "noise_unknown", "NOT JUDGED: noise unknown" },
		{ "too_noisy", "NOT JUDGED: too noisy" },
		{ "starved", "NOT JUDGED: starved" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (has_verdict(change, words[i][0]))
			return words[i][1];
	return "under the threshold";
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
		table_cell(table, *text_at(change, "host") ? "%s, %s" : "%s",
			   row_name(change, NAME_WHOLE).text, text_at(change, "host"));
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
	char text[4096];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	json_array_append_new(sentences, json_string(TEXT_COPY(text, text)));
}

static void say_outcome(json_t *said, const json_t *comparison)
{
	const json_t *unjudged = json_object_get(comparison, "not_judged"),
		     *mended = json_object_get(comparison, "mended");
	size_t regressions = json_array_size(json_object_get(comparison, "findings"));
	size_t remaining = json_array_size(json_object_get(comparison, "still_found"));
	char line[4096] = "";

	if (json_is_object(json_object_get(comparison, "error"))) {
		say(said, "Nothing could be compared");
		json_array_append_new(said, json_string(""));
		return;
	}
	if (regressions)
		say(said, "%zu regression%s", regressions, regressions == 1 ? "" : "s");
	else
		say(said, json_array_size(unjudged) ? "Not judged" : "No regression");
	if (json_array_size(mended))
		text_append(line, sizeof line, "Mended: %.300s. ",
			    text_at(json_array_get(mended, 0), "part"));
	if (json_array_size(mended) > 1)
		snprintf(line, sizeof line, "%zu faults are mended. ", json_array_size(mended));
	if (remaining)
		text_append(line, sizeof line, "Faults that both have: %zu. ", remaining);
	if (json_array_size(unjudged))
		text_append(line, sizeof line, "%s: %s", regressions ? "Not judged" : "Cause",
			    not_judged_summary(unjudged).text);
	say(said, "%s", text_strip(line, ""));
}

static void say_regression(json_t *said, const json_t *finding)
{
	say(said, "%s", text_at(finding, "message"));
}

/* The first is in the outcome's line. A remedy is given where it is not that of the one before. */
static void say_unjudged(json_t *said, const json_t *list)
{
	for (size_t i = 1; i < MIN(json_array_size(list), MOST_NAMED); i++) {
		const char *message = text_at(json_array_get(list, i), "message");
		const char *remedy = text_at(json_array_get(list, i), "remedy");

		if (*remedy && strcmp(remedy, text_at(json_array_get(list, i - 1), "remedy")) != 0)
			say(said, "Not judged: %s. To settle it, %s", message, remedy);
		else
			say(said, "Not judged: %s", message);
	}
	if (json_array_size(list) > MOST_NAMED)
		say(said, "And %zu more.", json_array_size(list) - MOST_NAMED);
}

static void say_mended(json_t *said, const json_t *entry)
{
	const json_t *finding = json_object_get(entry, "finding");

	say(said, "%s: mended. It was: %s", text_at(entry, "part"),
	    text_at(finding, *text_at(finding, "message") ? "message" : "kind"));
}

static void say_remaining(json_t *said, const json_t *finding)
{
	say(said, "As before: %s", text_at(finding, "message"));
}

static void say_list(json_t *said, const json_t *list, void (*say_one)(json_t *said, const json_t *item))
{
	for (size_t i = 0; i < MIN(json_array_size(list), MOST_NAMED); i++)
		say_one(said, json_array_get(list, i));
	if (json_array_size(list) > MOST_NAMED)
		say(said, "And %zu more.", json_array_size(list) - MOST_NAMED);
}

static void say_rules(json_t *said, const json_t *comparison)
{
	bool single = false, lopsided = false, repeated = false;
	json_t *change;
	size_t i;

	json_array_foreach(json_object_get(comparison, "changes"), i, change) {
		bool noise_known = json_is_number(json_object_get(change, "uncertainty_percent"));

		repeated |= noise_known;
		single |= !noise_known;
		lopsided |= (number_at(json_object_get(change, "old"), "repeats") > 1) !=
			    (number_at(json_object_get(change, "new"), "repeats") > 1);
	}
	if (repeated)
		say(said,
		    "A regression is worse by more than the noise, and by more than %g%%, or %g%% for a tail "
		    "such as p99.",
		    number_at(comparison, "threshold_percent"),
		    number_at(comparison, "tail_threshold_percent"));
	if (lopsided)
		say(said, "One side is a single run. Its own noise is unknown, and is taken to be the other "
			  "side's.");
	else if (single)
		say(said,
		    "With single runs the noise is unknown: a loss of up to %g%% passes, and one of over "
		    "%g%% is a regression.",
		    number_at(comparison, "threshold_percent"),
		    fmax(LARGE_LOSS_PERCENT, number_at(comparison, "threshold_percent")));
}

json_t *comparison_verdict(const json_t *comparison)
{
	json_t *said = json_array();

	say_outcome(said, comparison);
	say_list(said, json_object_get(comparison, "findings"), say_regression);
	say_unjudged(said, json_object_get(comparison, "not_judged"));
	say_list(said, json_object_get(comparison, "mended"), say_mended);
	say_list(said, json_object_get(comparison, "still_found"), say_remaining);
	say_rules(said, comparison);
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
	const char *gist = json_string_value(json_array_get(verdict, 1)) ?: "";
	size_t i;

	print_line(out, markdown ? "## " : "", json_string_value(json_array_get(verdict, 0)), " from ",
		   markdown);
	print_line(out, "", text_at(json_object_get(comparison, "old"), "file"), " to ", markdown);
	print_line(out, "", text_at(json_object_get(comparison, "new"), "file"), *gist ? ". " : "", markdown);
	print_line(out, "", gist, markdown ? "\n\n" : "\n", markdown);
	json_array_remove(verdict, 0);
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
