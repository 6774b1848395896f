/* SPDX-License-Identifier: BSD-2-Clause */
/* Matches the rows of two results, and judges each change. */
#include "report/compare.h"

#include "model/result.h"
#include "model/text.h"
#include "report/expect.h"
#include "report/links.h"
#include "report/noise.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FALSE_ALARMS 0.05

struct change {
	const json_t *row;
	const struct figure *figure;
	struct estimate sides[2];
	struct difference difference;
	bool judged;
};

struct comparer {
	const struct criteria *criteria;
	json_t *document;
	json_t *pairs; /* each is the old and the new repeats of a row */
	struct change *changes;
	size_t count;
};

static void add(const struct comparer *c, const char *list, json_t *item)
{
	json_array_append_new(json_object_get(c->document, list), item);
}

static bool was_run(const json_t *rows)
{
	const json_t *first = json_array_get(rows, 0);

	return first && !row_has_status(first, "unsupported") && !row_is_retest(first);
}

static void match_rows(struct comparer *c, const json_t *old, const json_t *new)
{
	json_t *groups[] = { rows_group(old), rows_group(new) }, *rows;
	const char *key;

	for (int side = OLD; side <= NEW; side++) {
		json_object_foreach(groups[side], key, rows) {
			json_t *others = json_object_get(groups[!side], key);

			if (was_run(rows) && !was_run(others))
				add(c, side == OLD ? "only_old" : "only_new",
				    row_identity(json_array_get(rows, 0)));
			else if (was_run(rows) && side == OLD)
				json_array_append_new(c->pairs, json_pack("[OO]", rows, others));
		}
	}
	json_decref(groups[OLD]);
	json_decref(groups[NEW]);
}

static bool is_among(const struct figure *figure, const char *const *names)
{
	return text_find(names, figure->name) >= 0;
}

/* perftest's timed runs have only a mean. The tail is shown, but judged only on request: it drifts. */
static void measure_pair(struct comparer *c, const json_t *pair)
{
	static const char *const usual[] = { "gbps", "p50", "p99", "mean", "connections_per_second",
					     "cost", NULL };
	bool asked = json_object_size(c->criteria->figures), has_median = false;

	for_each_figure(each) {
		bool is_mean = strcmp(each->name, "mean") == 0;

		if (asked ? !json_object_get(c->criteria->figures, each->name)
			  : !is_among(each, usual) || (is_mean && has_median))
			continue;
		struct change change = { json_array_get(json_array_get(pair, OLD), 0),
					 each,
					 { rows_estimate(json_array_get(pair, OLD), each),
					   rows_estimate(json_array_get(pair, NEW), each) } };

		if (!change.sides[OLD].count || !change.sides[NEW].count)
			continue;
		has_median |= strcmp(each->name, "p50") == 0;
		change.difference = difference_between(&change.sides[OLD], &change.sides[NEW]);
		change.judged = asked || strcmp(each->name, "p99") != 0;
		c->changes[c->count++] = change;
	}
}

static json_t *estimate_to_json(const struct estimate *e)
{
	return json_pack("{so sI so so}", "value", figure(e->value), "repeats", (json_int_t)e->count, "least",
			 figure(e->least), "most", figure(e->most));
}

static void add_regression(const struct comparer *c, const char *message)
{
	add(c, "findings", json_pack("{ss so}", "kind", "regression", "message", text_to_json(message)));
}

static double percent_of(double part, double whole)
{
	return part ? 100 * part / whole : 0;
}

static void judge_change(const struct comparer *c, const struct change *change, double chance)
{
	double old = change->sides[OLD].value, moved = change->difference.value;
	double margin = difference_margin(&change->difference, chance);
	bool worse = (moved < 0) == change->figure->higher_is_better;
	const char *verdict = isnan(margin)	      ? "noise_unknown"
			      : fabs(moved) <= margin ? "within_noise"
			      : fabs(percent_of(moved, old)) <= c->criteria->threshold_percent * (1 + 1e-9)
				      ? "under_threshold"
			      : worse ? "worse"
				      : "better";
	json_t *entry = row_identity(change->row);
	char message[1400];

	json_object_update_new(entry, json_pack("{ss so so so so ss sb}", "figure", change->figure->name,
						"old", estimate_to_json(&change->sides[OLD]), "new",
						estimate_to_json(&change->sides[NEW]), "change_percent",
						figure(percent_of(moved, old)), "uncertainty_percent",
						figure(percent_of(margin, old)), "verdict", verdict, "judged",
						change->judged));
	add(c, "changes", entry);
	if (!change->judged || strcmp(verdict, "worse") != 0)
		return;
	snprintf(message, sizeof message, "%s: %s went from %s to %s", row_name(change->row, NAME_WHOLE).text,
		 change->figure->title, figure_show(change->figure, old).text,
		 figure_show(change->figure, old + moved).text);
	add_regression(c, message);
}

static int judge_changes(struct comparer *c, struct error *err)
{
	double *chances = calloc(c->count + 1, sizeof *chances);
	size_t known = 0;

	if (!chances)
		return fail_memory(err);
	for (size_t i = 0; i < c->count; i++)
		if (c->changes[i].judged && !isnan(c->changes[i].difference.error))
			chances[known++] = difference_chance(&c->changes[i].difference);
	double chance = chance_for_each(chances, known, FALSE_ALARMS);

	json_object_set_new(c->document, "confidence_percent", figure(100 - 100 * chance));
	for (size_t i = 0; i < c->count; i++)
		judge_change(c, &c->changes[i], chance);
	free(chances);
	return 0;
}

static const json_t *first_failed(const json_t *rows)
{
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row)
		if (row_has_status(row, "failed"))
			return row;
	return NULL;
}

static void judge_failure(const struct comparer *c, const json_t *pair)
{
	const json_t *failed = first_failed(json_array_get(pair, NEW));
	char message[2100];

	if (!failed || first_failed(json_array_get(pair, OLD)))
		return;
	snprintf(message, sizeof message, "%s worked, and now fails: %s", row_name(failed, NAME_WHOLE).text,
		 text_at(failed, "reason"));
	add_regression(c, message);
}

/* One slow host leaves a cluster's median as it was. A finding is known by its kind and its hosts. */
static void judge_findings(const struct comparer *c, const json_t *results)
{
	json_t *known = json_object(), *finding;
	size_t i;

	for (int side = OLD; side <= NEW; side++) {
		json_t *findings = expect_other_findings(json_array_get(results, side));

		json_array_foreach(findings, i, finding) {
			struct label key = label_at(finding, "kind");

			text_append(key.text, sizeof key.text, "%s",
				    value_label(json_object_get(finding, "hosts")).text);
			if (side == OLD)
				json_object_set_new_nocheck(known, key.text, json_true());
			else if (!json_object_get(known, key.text))
				add_regression(c, *text_at(finding, "message") ? text_at(finding, "message")
									       : key.text);
		}
		json_decref(findings);
	}
	json_decref(known);
}

static json_t *side_to_json(const struct sources *sources, int side)
{
	const json_t *result = json_array_get(sources->results, side);

	return json_pack("{so sO? sO?}", "file", text_to_json(sources->names[side]), "started",
			 json_object_get(result, "started"), "error", json_object_get(result, "error"));
}

static int compare_pairs(struct comparer *c, const struct sources *sources, struct error *err)
{
	size_t each_pair = json_object_size(c->criteria->figures) ?: 6, i;
	json_t *pair;

	if (!json_array_size(c->pairs))
		return fail(
			err, "usage", "rows match when their test, operation, step, size and params agree",
			"no row of %.300s matches one of %.300s", sources->names[OLD], sources->names[NEW]);
	c->changes = calloc(json_array_size(c->pairs), each_pair * sizeof *c->changes);
	if (!c->changes)
		return fail_memory(err);
	json_array_foreach(c->pairs, i, pair) {
		measure_pair(c, pair);
		judge_failure(c, pair);
	}
	judge_findings(c, sources->results);
	if (!c->count && json_object_size(c->criteria->figures))
		return fail(err, "usage", NULL, "--figure: no row has it in both results");
	return judge_changes(c, err);
}

json_t *compare(const struct sources *sources, const struct criteria *criteria, struct error *err)
{
	const json_t *old = json_array_get(sources->results, OLD),
		     *new = json_array_get(sources->results, NEW);
	struct comparer c = { criteria, .pairs = json_array() };

	c.document =
		json_pack("{si s{ss ss} ss so so sf sn s[] s[] s[] s[] s[] sn}", "schema", RESULT_SCHEMA,
			  "tool", "name", "rdmameter", "version", RDMAMETER_VERSION, "command", "compare",
			  "old", side_to_json(sources, OLD), "new", side_to_json(sources, NEW),
			  "threshold_percent", criteria->threshold_percent, "confidence_percent", "changes",
			  "only_old", "only_new", "differences", "findings", "error");
	match_rows(&c, old, new);
	json_object_set_new(c.document, "differences", differences_list(old, new, c.pairs));
	if (compare_pairs(&c, sources, err))
		json_object_set_new(c.document, "error", error_to_json(err));
	json_decref(c.pairs);
	free(c.changes);
	return c.document;
}
