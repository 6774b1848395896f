/* SPDX-License-Identifier: BSD-2-Clause */
/* A comparison in words and tables. */
#include "report/compare/print.h"

#include "report/compare/change.h"
#include "report/outcome.h"
#include "report/rows.h"

#include <math.h>

enum { MOST_NAMED = 10 };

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
		if (text_is(change, "verdict", words[i][0]))
			return words[i][1];
	return "under the threshold";
}

static struct label percent_at(const json_t *change, const char *key, const char *format)
{
	return label_of(json_is_number(json_object_get(change, key)) ? format : "-", number_at(change, key));
}

static void print_changes(FILE *out, const json_t *comparison, const struct markup *markup)
{
	static const struct column columns[] = {
		{ "row", LEFT },     { "figure", LEFT }, { "old", RIGHT },    { "new", RIGHT },
		{ "change", RIGHT }, { "noise", RIGHT }, { "verdict", LEFT }, { 0 },
	};
	struct table table = { "Changes", columns };

	for_each_at(change, comparison, "changes") {
		const struct figure *figure = figure_named(text_at(change, "figure"));
		struct label name = row_name(change, NAME_WHOLE);

		label_join(&name, ", ", text_at(change, "host"));
		table_add(&table, NULL,
			  CELLS(name.text, figure->title,
				figure_show(figure, json_number_value(value_at(change, "old.value"))).text,
				figure_show(figure, json_number_value(value_at(change, "new.value"))).text,
				percent_at(change, "change_percent", "%+.1f%%").text,
				percent_at(change, "uncertainty_percent", "\u00b1%.1f%%").text,
				verdict_words(change)));
	}
	table_print(out, &table, markup);
}

static void print_unmatched(FILE *out, const json_t *comparison, const struct markup *markup)
{
	static const struct column columns[] = { { "row", LEFT }, { "only in", LEFT }, { 0 } };
	struct table table = { "Rows that only one side measured", columns };

	for_each_at(row, comparison, "only_old")
		table_add(&table, NULL, CELLS(row_name(row, NAME_WHOLE).text, "old"));
	for_each_at(row, comparison, "only_new")
		table_add(&table, NULL, CELLS(row_name(row, NAME_WHOLE).text, "new"));
	table_print(out, &table, markup);
}

static void print_differences(FILE *out, const json_t *comparison, const struct markup *markup)
{
	static const struct column columns[] = {
		{ "what", LEFT }, { "old", LEFT, "old" }, { "new", LEFT, "new" }, { "where", LEFT }, { 0 }
	};
	struct table table = { "What else differs", columns };

	for_each_at(each, comparison, "differences") {
		const char *whose = text_is(each, "scope", "responder_settings") ? "responder's " : "";
		double more = number_at(each, "count") - 1;

		table_add(&table, each,
			  CELLS(label_of("%s%s", whose, text_at(each, "key")).text,
				label_of(more > 0 ? "%s and %.0f more" : "%s", text_at(each, "first"), more)
					.text));
	}
	table_print(out, &table, markup);
}

void comparison_print_tables(FILE *out, const json_t *comparison, const struct markup *markup)
{
	print_changes(out, comparison, markup);
	print_unmatched(out, comparison, markup);
	print_differences(out, comparison, markup);
}

struct label comparison_outcome(const json_t *comparison)
{
	size_t regressions = count_at(comparison, "findings");

	if (result_has_error(comparison))
		return label_of("Nothing could be compared");
	if (regressions)
		return label_of("%zu regression%s", regressions, regressions == 1 ? "" : "s");
	return label_of(count_at(comparison, "not_judged") ? "Not judged" : "No regression");
}

json_t *comparison_summary(const json_t *comparison)
{
	struct label gist = { "" };

	if (result_has_error(comparison))
		return json_string("");
	if (count_at(comparison, "mended") == 1)
		label_add(&gist, "Mended: %.300s. ", text_at(item_at(comparison, "mended", 0), "part"));
	else if (count_at(comparison, "mended"))
		label_add(&gist, "%zu faults are mended. ", count_at(comparison, "mended"));
	if (count_at(comparison, "still_found"))
		label_add(&gist, "Faults that both have: %zu. ", count_at(comparison, "still_found"));
	if (!count_at(comparison, "not_judged"))
		return json_string(text_strip(gist.text, ""));
	return sentence("%s%s: %s", gist.text, count_at(comparison, "findings") ? "Not judged" : "Cause",
			not_judged_summary(json_object_get(comparison, "not_judged")).text);
}

static json_t *say_finding(const char *opening, const json_t *list, size_t i)
{
	return sentence("%s%s", opening, text_at(json_array_get(list, i), "message"));
}

/* The first is in the outcome's line. A remedy is given where it is not that of the one before. */
static json_t *say_unjudged(const char *opening, const json_t *list, size_t i)
{
	const json_t *entry = json_array_get(list, i);
	const char *remedy = text_at(entry, "remedy");

	if (!i)
		return NULL;
	if (*remedy && !text_is(json_array_get(list, i - 1), "remedy", remedy))
		return sentence("%s%s. To settle it, %s", opening, text_at(entry, "message"), remedy);
	return say_finding(opening, list, i);
}

static json_t *say_mended(const char *words, const json_t *list, size_t i)
{
	const json_t *entry = json_array_get(list, i), *finding = json_object_get(entry, "finding");

	return sentence("%s%s%s", text_at(entry, "part"), words,
			text_at(finding, *text_at(finding, "message") ? "message" : "kind"));
}

/* The lists of a comparison that are put into words, in order. */
static const struct {
	const char *key, *words;
	json_t *(*say)(const char *words, const json_t *list, size_t i);
} lists[] = {
	{ "findings", "", say_finding },
	{ "not_judged", "Not judged: ", say_unjudged },
	{ "mended", ": mended. It was: ", say_mended },
	{ "still_found", "As before: ", say_finding },
};

static void say_rules(json_t *said, const json_t *comparison)
{
	bool single = false, lopsided = false, repeated = false;

	for_each_at(change, comparison, "changes") {
		bool noise_known = json_is_number(json_object_get(change, "uncertainty_percent"));

		repeated |= noise_known;
		single |= !noise_known;
		lopsided |= (number_at(json_object_get(change, "old"), "repeats") > 1) !=
			    (number_at(json_object_get(change, "new"), "repeats") > 1);
	}
	if (repeated)
		json_array_append_new(said, sentence("A regression is worse by more than the noise, and by "
						     "more than %g%%, or %g%% for a tail "
						     "such as p99.",
						     number_at(comparison, "threshold_percent"),
						     number_at(comparison, "tail_threshold_percent")));
	if (lopsided)
		json_array_append_new(said, sentence("One side is a single run. Its own noise is unknown, "
						     "and is taken to be the other "
						     "side's."));
	else if (single)
		json_array_append_new(
			said, sentence("With single runs the noise is unknown: a loss of up to %g%% passes, "
				       "and one of over "
				       "%g%% is a regression.",
				       number_at(comparison, "threshold_percent"),
				       fmax(LARGE_LOSS_PERCENT, number_at(comparison, "threshold_percent"))));
}

json_t *comparison_details(const json_t *comparison)
{
	json_t *said = json_array();

	for (size_t n = 0; n < ARRAY_SIZE(lists); n++) {
		const json_t *list = json_object_get(comparison, lists[n].key);

		for (size_t i = 0; i < MIN(json_array_size(list), MOST_NAMED); i++)
			json_array_append_new(said, lists[n].say(lists[n].words, list, i));
		if (json_array_size(list) > MOST_NAMED)
			json_array_append_new(said,
					      sentence("And %zu more.", json_array_size(list) - MOST_NAMED));
	}
	say_rules(said, comparison);
	return said;
}

/* Takes over @text. */
static void print_line(FILE *out, const char *before, json_t *text, const struct markup *markup)
{
	fputs(before, out);
	escape_print(out, json_string_value(text) ?: "", markup->escapes);
	fputc('\n', out);
	json_decref(text);
}

void comparison_print(FILE *out, const json_t *comparison, bool markdown)
{
	const struct markup *markup = markdown ? &markdown_markup : &plain_markup;
	json_auto_t *summary = comparison_summary(comparison), *details = comparison_details(comparison);
	const char *gist = json_string_value(summary) ?: "";

	print_line(out, markdown ? "## " : "",
		   sentence("%s from %s to %s%s%s", comparison_outcome(comparison).text,
			    value_label(value_at(comparison, "old.file")).text,
			    value_label(value_at(comparison, "new.file")).text, *gist ? ". " : "", gist),
		   markup);
	fputs(markdown ? "\n" : "", out);
	for_each_json(each, details)
		print_line(out, markdown ? "- " : "  ", json_incref(each), markup);
	comparison_print_tables(out, comparison, markup);
}
