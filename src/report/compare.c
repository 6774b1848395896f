/* SPDX-License-Identifier: BSD-2-Clause */
/* Matches the rows of two results, and accounts for every one that the old result measured. */
#include "report/comparer.h"
#include "report/links.h"
#include "report/outcome.h"
#include "report/rerun.h"
#include "report/rows.h"
#include "report/threshold.h"
#include "result/result.h"
#include "util/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void add(const struct comparer *c, const char *list, json_t *item)
{
	json_array_append_new(json_object_get(c->document, list), item);
}

static size_t count_of(const struct comparer *c, const char *list)
{
	return json_array_size(json_object_get(c->document, list));
}

static bool is_unsupported(const json_t *row)
{
	return row_has_status(row, "unsupported");
}

static bool is_failed(const json_t *row)
{
	return row_has_status(row, "failed");
}

static bool was_tried(const json_t *row)
{
	return !is_unsupported(row) && !row_is_retest(row);
}

static const json_t *first_that(bool (*is)(const json_t *row), const json_t *rows)
{
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row)
		if (is(row))
			return row;
	return NULL;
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
	const json_t *rows = json_object_get(c->results[OLD], "results");

	for (unsigned n = 0; n < c->criteria->only->count; n++) {
		const char *words = c->criteria->only->item[n];
		size_t i = 0;

		while (i < json_array_size(rows) && !selector_matches(words, json_array_get(rows, i)))
			i++;
		if (i == json_array_size(rows))
			return fail(err, "usage",
				    "a row must answer to every word; for other rows, give --only again",
				    "--only: '%.200s' matches no row of %.300s", words,
				    source_name(c->sources, OLD));
	}
	return 0;
}

static void note_absent(const struct comparer *c, const json_t *row)
{
	int side = *result_unfinished(c->results[NEW]).text ? NEW : OLD;

	add(c, "only_old", row_identity(row));
	not_judged_add(c->document, "absent", rerun_advice(c->results[side], row, 0).text,
		       "%s is not in %.300s", row_name(row, NAME_WHOLE).text, source_name(c->sources, NEW));
}

static void match_rows(struct comparer *c)
{
	json_t *olds = rows_group(c->results[OLD]), *news = rows_group(c->results[NEW]), *rows;
	const char *key;

	json_object_foreach(olds, key, rows) {
		const json_t *row = first_that(was_tried, rows);

		if (!row || !is_asked_for(c, row))
			continue;
		if (json_object_get(news, key))
			json_array_append_new(c->pairs, json_pack("[OO]", rows, json_object_get(news, key)));
		else
			note_absent(c, row);
	}
	json_object_foreach(news, key, rows) {
		const json_t *row = first_that(was_tried, rows);

		if (row && is_asked_for(c, row) && !first_that(was_tried, json_object_get(olds, key)))
			add(c, "only_new", row_identity(row));
	}
	json_decref(olds);
	json_decref(news);
}

/* Judges what a row's status says. Returns whether its figures are still to be compared. */
static bool judge_statuses(const struct comparer *c, const json_t *pair)
{
	const json_t *olds = json_array_get(pair, OLD), *news = json_array_get(pair, NEW);
	const json_t *broken = first_that(is_failed, news) ?: first_that(is_unsupported, news);
	struct label name = row_name(json_array_get(olds, 0), NAME_WHOLE);

	if (broken && !first_that(is_failed, olds) &&
	    (is_failed(broken) || !first_that(is_unsupported, olds))) {
		comparer_regression(c, "%s worked, and now %s: %s", name.text,
				    is_failed(broken) ? "fails" : "is unsupported",
				    text_at(broken, "reason"));
		return false;
	}
	for (int side = NEW; side >= OLD; side--) {
		const json_t *rows = json_array_get(pair, side);
		const json_t *spoilt = first_that(is_failed, rows) ?: first_that(row_is_cut_short, rows);

		if (side == NEW && broken)
			spoilt = broken;
		if (!spoilt)
			continue;
		not_judged_add(c->document, "cut_short", rerun_advice(c->results[side], spoilt, 0).text,
			       "%s %s in %.300s", name.text,
			       row_is_cut_short(spoilt) ? "was cut short" : "did not work",
			       source_name(c->sources, side));
		break;
	}
	return first_that(row_is_whole, olds) && first_that(row_is_whole, news);
}

static bool is_wanted(const struct comparer *c, const struct figure *figure, bool has_median)
{
	static const char *const usual[] = { "gbps", "p50", "p99", "connections_per_second", "cost", NULL };

	if (json_object_size(c->criteria->figures))
		return json_object_get(c->criteria->figures, figure->name);
	/* perftest's timed runs have only a mean. */
	return text_find(usual, figure->name) >= 0 || (strcmp(figure->name, "mean") == 0 && !has_median);
}

static void compare_figures(struct comparer *c, const json_t *pair)
{
	bool has_median = false;

	for_each_figure(each) {
		struct change change = { first_that(row_is_whole, json_array_get(pair, OLD)), each };

		if (!is_wanted(c, each, has_median) ||
		    !change_take_rows(c, &change, OLD, json_array_get(pair, OLD)))
			continue;
		if (!change_take_rows(c, &change, NEW, json_array_get(pair, NEW))) {
			not_judged_add(c->document, "absent",
				       rerun_advice(c->results[OLD], change.row, 0).text,
				       "%s has no %s in %.300s", row_name(change.row, NAME_WHOLE).text,
				       each->title, source_name(c->sources, NEW));
			continue;
		}
		has_median |= strcmp(each->name, "p50") == 0;
		change.difference = difference_between(&change.sides[OLD], &change.sides[NEW]);
		if (each->is_tail && change.sides[NEW].count == 1)
			change.difference.error = NAN;
		hosts_compare(c, pair, &change);
		change_add(c, &change);
	}
}

/* Whether all that was asked for is there, though the run of @side may not have finished. */
static bool has_enough(const struct comparer *c, int side)
{
	const json_t *result = c->results[side], *rows = json_object_get(result, "results");
	const json_t *last = json_array_get(rows, json_array_size(rows) - 1);

	if (strcmp(text_at(result, "command"), "cluster") == 0)
		return false;
	/* The last row may lack some repeats. Each run in a folder has a last row of its own. */
	if (c->criteria->only->count && !is_asked_for(c, last) && !json_object_get(last, "path"))
		return true;
	return flag_at(result, "rows_only") && !flag_at(result, "partial") && !count_of(c, "only_new") &&
	       !json_is_object(json_object_get(result, "error"));
}

/* What NEW could not judge by itself may be a regression. */
static void judge_runs(const struct comparer *c)
{
	json_t *each;
	size_t i;

	for (int side = NEW; side >= OLD; side--) {
		const json_t *result = c->results[side];
		struct label why = result_unfinished(result);

		if (*why.text && !has_enough(c, side))
			not_judged_add(c->document, "unfinished", rerun_advice(result, NULL, 0).text,
				       "the run of %.300s %s", source_name(c->sources, side), why.text);
	}
	json_array_foreach(json_object_get(c->results[NEW], "not_judged"), i, each)
		if (strcmp(text_at(each, "code"), "threshold") != 0)
			add(c, "not_judged", json_incref(each));
}

static int compare_pairs(struct comparer *c, struct error *err)
{
	json_t *pair;
	size_t i;

	if (!json_array_size(c->pairs) &&
	    !(count_of(c, "only_old") && *result_unfinished(c->results[NEW]).text))
		return fail(err, "usage",
			    "rows match when their test, operation, step, size and params agree",
			    "no row of %.300s matches one of %.300s", source_name(c->sources, OLD),
			    source_name(c->sources, NEW));
	json_array_foreach(c->pairs, i, pair)
		if (judge_statuses(c, pair))
			compare_figures(c, pair);
	if (!c->count && json_object_size(c->criteria->figures) && !count_of(c, "findings") &&
	    !count_of(c, "not_judged"))
		return fail(err, "usage", NULL, "--figure: no row has it in both results");
	findings_compare(c);
	changes_judge(c);
	judge_runs(c);
	return c->out_of_memory ? fail_memory(err) : 0;
}

static json_t *side_to_json(const struct comparer *c, int side)
{
	return json_pack("{ss sO? sO?}", "file", source_name(c->sources, side), "started",
			 json_object_get(c->results[side], "started"), "error",
			 json_object_get(c->results[side], "error"));
}

static const char *outcome_of(const struct comparer *c, const struct error *err)
{
	if (count_of(c, "findings"))
		return "bad";
	return count_of(c, "not_judged") || error_held(err) ? "not_judged" : "good";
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
	json_object_set_new(c.document, "differences",
			    differences_list(c.results[OLD], c.results[NEW], c.pairs));
	if (check_selectors(&c, err) || compare_pairs(&c, err))
		json_object_set_new(c.document, "error", error_to_json(err));
	json_object_set_new(c.document, "outcome", json_string(outcome_of(&c, err)));
	json_decref(c.pairs);
	free(c.changes);
	return c.document;
}
