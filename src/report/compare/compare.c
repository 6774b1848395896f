/* SPDX-License-Identifier: BSD-2-Clause */
/* Matches the rows of two results, and accounts for every one that the old result measured. */
#include "report/compare/compare.h"

#include "report/compare/parts.h"
#include "report/outcome.h"
#include "report/rows.h"
#include "report/threshold.h"

#include <math.h>
#include <stdlib.h>

static bool was_tried(const json_t *row)
{
	return !row_has_status(row, "unsupported") && !row_is_retest(row);
}

static bool is_asked_for(const struct comparer *c, const json_t *row)
{
	for (unsigned i = 0; i < c->criteria->only->count; i++)
		if (selector_matches(c->criteria->only->item[i], row))
			return true;
	return !c->criteria->only->count;
}

static int check_selectors(const struct comparer *c, struct error *err)
{
	for (unsigned n = 0; n < c->criteria->only->count; n++) {
		const char *words = c->criteria->only->item[n];
		bool matched = false;

		for_each_row(row, c->results[OLD])
			matched |= selector_matches(words, row);
		if (!matched)
			return fail(err, "usage",
				    "a row must answer to every word; for other rows, give --only again",
				    "--only: '%.200s' matches no row of %.300s", words,
				    source_name(c->sources, OLD));
	}
	return 0;
}

static void record_absent(const struct comparer *c, const json_t *row)
{
	int side = *result_unfinished(c->results[NEW]).text ? NEW : OLD;

	append_at(c->document, "only_old", row_identity(row));
	comparer_not_judged(c, "absent", side, row,
			    sentence("%s is not in %.300s", row_name(row, NAME_WHOLE).text,
				     source_name(c->sources, NEW)));
}

/* A trace's QPs, peers and adapters depend on where it ran. What they carried is in its other rows too. */
static bool is_of_placement(const json_t *row)
{
	return text_is(row, "test", "trace") && json_object_get(row, "outstanding");
}

static void match_rows(struct comparer *c)
{
	json_auto_t *olds = rows_group(c->results[OLD]), *news = rows_group(c->results[NEW]);

	for_each_member(key, rows, olds) {
		const json_t *row = rows_find(rows, was_tried);

		if (!row || !is_asked_for(c, row))
			continue;
		if (json_object_get(news, key))
			json_array_append_new(c->pairs, json_pack("[OO]", rows, json_object_get(news, key)));
		else if (!is_of_placement(row))
			record_absent(c, row);
	}
	for_each_member(key, rows, news) {
		const json_t *row = rows_find(rows, was_tried);

		if (row && is_asked_for(c, row) && !rows_find(json_object_get(olds, key), was_tried))
			append_at(c->document, "only_new", row_identity(row));
	}
}

/* Judges what a row's status says. Returns whether its figures are still to be compared. */
static bool judge_statuses(const struct comparer *c, const json_t *pair)
{
	const json_t *olds = json_array_get(pair, OLD), *news = json_array_get(pair, NEW);
	const json_t *broken =
		find_text(news, "status", "failed") ?: find_text(news, "status", "unsupported");
	struct label name = row_name(json_array_get(olds, 0), NAME_WHOLE);

	if (broken && !find_text(olds, "status", "failed") &&
	    (row_has_status(broken, "failed") || !find_text(olds, "status", "unsupported"))) {
		comparer_regression(c, sentence("%s worked, and now %s: %s", name.text,
						row_has_status(broken, "failed") ? "fails" : "is unsupported",
						text_at(broken, "reason")));
		return false;
	}
	for (int side = NEW; side >= OLD; side--) {
		const json_t *rows = json_array_get(pair, side);
		const json_t *flawed =
			find_text(rows, "status", "failed") ?: rows_find(rows, row_is_cut_short);

		if (side == NEW && broken)
			flawed = broken;
		if (!flawed)
			continue;
		comparer_not_judged(c, "cut_short", side, flawed,
				    sentence("%s %s in %.300s", name.text,
					     row_is_cut_short(flawed) ? "was cut short" : "did not work",
					     source_name(c->sources, side)));
		break;
	}
	return rows_find(olds, row_is_whole) && rows_find(news, row_is_whole);
}

static bool is_wanted(const struct comparer *c, const struct figure *figure, bool has_median)
{
	static const char *const usual[] = { "gbps", "p50", "p99", "connections_per_second", "cost", NULL };

	if (json_object_size(c->criteria->figures))
		return json_object_get(c->criteria->figures, figure->name);
	/* perftest's timed runs have only a mean. */
	return text_find(usual, figure->name) >= 0 || (figure_is(figure, "mean") && !has_median);
}

static void compare_figures(struct comparer *c, const json_t *pair)
{
	const json_t *olds = json_array_get(pair, OLD), *news = json_array_get(pair, NEW);
	bool has_median = false;

	for_each_figure(each) {
		struct change change = { rows_find(olds, row_is_whole), each };

		if (!is_wanted(c, each, has_median) || !change_measure(c, &change, olds, news))
			continue;
		has_median |= figure_is(each, "p50");
		if (each->is_tail && change.sides[NEW].count == 1)
			change.difference.error = NAN;
		hosts_compare(c, pair, &change);
		change_add(c, &change);
	}
}

/* Whether all that was asked for is there, though the run of @side may not have finished. */
static bool has_enough(const struct comparer *c, int side)
{
	const json_t *result = c->results[side], *last = result_last_row(result);

	if (text_is(result, "command", "cluster"))
		return false;
	/* The last row may lack some repeats. Each run in a folder has a last row of its own. */
	if (c->criteria->only->count && !is_asked_for(c, last) && !json_object_get(last, "path"))
		return true;
	return flag_at(result, "rows_only") && !flag_at(result, "partial") &&
	       !count_at(c->document, "only_new") && !result_has_error(result);
}

/* What NEW could not judge by itself may be a regression. */
static void judge_runs(const struct comparer *c)
{
	for (int side = NEW; side >= OLD; side--) {
		struct label why = result_unfinished(c->results[side]);

		if (*why.text && !has_enough(c, side))
			comparer_not_judged(
				c, "unfinished", side, NULL,
				sentence("the run of %.300s %s", source_name(c->sources, side), why.text));
	}
	for_each_at(each, c->results[NEW], "not_judged")
		if (!text_is(each, "code", "threshold"))
			append_at(c->document, "not_judged", json_incref(each));
}

static int compare_pairs(struct comparer *c, struct error *err)
{
	if (!json_array_size(c->pairs) &&
	    !(count_at(c->document, "only_old") && *result_unfinished(c->results[NEW]).text))
		return fail(err, "usage",
			    "rows match when their test, operation, step, size and params agree",
			    "no row of %.300s matches one of %.300s", source_name(c->sources, OLD),
			    source_name(c->sources, NEW));
	for_each_json(pair, c->pairs)
		if (judge_statuses(c, pair))
			compare_figures(c, pair);
	if (!c->count && json_object_size(c->criteria->figures) && !count_at(c->document, "findings") &&
	    !count_at(c->document, "not_judged"))
		return fail(err, "usage", NULL, "--figure: no row has it in both results");
	findings_compare(c);
	changes_judge(c);
	judge_runs(c);
	return 0;
}

static json_t *side_to_json(const struct comparer *c, int side)
{
	return json_pack("{ss sO? sO?}", "file", source_name(c->sources, side), "started",
			 json_object_get(c->results[side], "started"), "error",
			 json_object_get(c->results[side], "error"));
}

static const char *outcome_of(const struct comparer *c, const struct error *err)
{
	if (count_at(c->document, "findings"))
		return "bad";
	return count_at(c->document, "not_judged") || error_held(err) ? "not_judged" : "good";
}

json_t *compare(const struct sources *sources, const struct criteria *criteria, struct error *err)
{
	struct comparer c = { criteria,
			      sources,
			      { json_array_get(sources->results, OLD),
				json_array_get(sources->results, NEW) },
			      .pairs = json_array() };

	c.document = json_pack(
		"{si s{ss ss} ss sn so so sf sf sn s[] s[] s[] s[] s[] s[] s[] s[] sn}", "schema",
		RESULT_SCHEMA, "tool", "name", "rdmameter", "version", RDMAMETER_VERSION, "command",
		"compare", "outcome", "old", side_to_json(&c, OLD), "new", side_to_json(&c, NEW),
		"threshold_percent", criteria->threshold_percent, "tail_threshold_percent",
		criteria->tail_threshold_percent, "confidence_percent", "changes", "only_old", "only_new",
		"differences", "findings", "not_judged", "mended", "still_found", "error");
	match_rows(&c);
	differences_list(&c);
	if (check_selectors(&c, err) || compare_pairs(&c, err))
		json_object_set_new(c.document, "error", error_to_json(err));
	json_object_set_new(c.document, "outcome", json_string(outcome_of(&c, err)));
	json_decref(c.pairs);
	free(c.changes);
	return c.document;
}
