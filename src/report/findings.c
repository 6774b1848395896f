/* SPDX-License-Identifier: BSD-2-Clause */
/* Compares the findings of two results: which are new, which are mended, and which are still there. */
#include "report/comparer.h"
#include "report/expect.h"
#include "report/links.h"
#include "report/outcome.h"
#include "report/rerun.h"
#include "report/rows.h"
#include "result/result.h"
#include "util/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* What the rows of a result show of the part that a finding names. The worst that any shows counts. */
enum state { UNSEEN, SOUND, UNSOUND };

static bool has_text(const json_t *object, const char *key, const char *value)
{
	return strcmp(text_at(object, key), value) == 0;
}

/* A new object of the findings of @result, by their kind, rail and hosts. */
static json_t *index_findings(const json_t *result)
{
	json_t *findings = expect_other_findings(result), *index = json_object(), *finding;
	size_t i;

	json_array_foreach(findings, i, finding) {
		const json_t *hosts = json_object_get(finding, "hosts");
		struct label one = value_label(json_array_get(hosts, 0)),
			     other = value_label(json_array_get(hosts, 1));
		bool in_order = strcmp(one.text, other.text) < 0;
		char key[2200];

		snprintf(key, sizeof key, "%.64s %g %s %s", text_at(finding, "kind"),
			 number_at(finding, "rail"), in_order ? one.text : other.text,
			 in_order ? other.text : one.text);
		json_object_set_nocheck(index, key, finding);
	}
	json_decref(findings);
	return index;
}

/* "node3", "node2 and node5 on rail 1", or the kind of a finding that names no host. */
static struct label part_of(const json_t *finding)
{
	struct label part = list_label(json_object_get(finding, "hosts"), " and ");

	if (number_at(finding, "rail"))
		text_append(part.text, sizeof part.text, " on rail %.0f", number_at(finding, "rail"));
	return *part.text ? part : label_at(finding, "kind");
}

static struct label words_of(const json_t *finding)
{
	struct label words = label_at(finding, "message");

	if (!*words.text)
		text_append(words.text, sizeof words.text, "%s: %s", part_of(finding).text,
			    label_at(finding, "kind").text);
	return words;
}

static bool is_matrix_of(const json_t *row, const json_t *finding)
{
	const struct figure *figure = figure_named(text_at(finding, "figure"));

	return links_figure(row) && (!figure || figure == links_figure(row)) &&
	       number_at(json_object_get(row, "params"), "rail") == number_at(finding, "rail");
}

static size_t place_of(const json_t *result, const json_t *row, const json_t *host)
{
	for (size_t place = 0; place < links_places(row); place++)
		if (json_equal(json_object_get(links_end(result, row, place), "host"), host))
			return place;
	return SIZE_MAX;
}

/* A cluster's verdict is relative: a slow host stops standing out if all the others slow down too. */
static enum state state_of_figure(const json_t *row, const json_t *finding, double value)
{
	double standard = number_at(finding, "standard"), slack = number_at(row, "threshold_percent") / 100;

	if (isnan(value))
		return UNSEEN;
	if (!standard)
		return SOUND;
	if (links_figure(row)->higher_is_better)
		return value >= standard * (1 - slack) ? SOUND : UNSOUND;
	return value <= standard * (1 + slack) ? SOUND : UNSOUND;
}

static enum state state_in_matrix(const json_t *result, const json_t *row, const json_t *finding)
{
	const json_t *hosts = json_object_get(finding, "hosts");
	size_t one = place_of(result, row, json_array_get(hosts, 0)),
	       other = place_of(result, row, json_array_get(hosts, 1));
	double out = NAN, back = NAN;

	if (json_array_size(hosts) == 1 && one != SIZE_MAX) {
		double *medians = links_medians(row);

		out = medians ? medians[2 * one] : NAN;
		back = medians ? medians[2 * one + 1] : NAN;
		free(medians);
	}
	for_each_link(each, other == SIZE_MAX ? NULL : row) {
		if (each.link.from == one && each.link.to == other)
			out = each.link.value;
		if (each.link.from == other && each.link.to == one)
			back = each.link.value;
	}
	enum state sending = state_of_figure(row, finding, out),
		   receiving = state_of_figure(row, finding, back);

	if (sending == UNSOUND || receiving == UNSOUND)
		return UNSOUND;
	if (has_text(finding, "direction", "sending"))
		return sending;
	return has_text(finding, "direction", "receiving") ? receiving : MIN(sending, receiving);
}

/* One of the doctor's checks. The rows of @olds tell which check gives that kind of finding. */
static enum state state_in_checks(const json_t *olds, const json_t *row, const json_t *finding)
{
	json_t *old;
	size_t i;

	if (!json_equal(json_object_get(row, "hosts"), json_object_get(finding, "hosts")))
		return UNSEEN;
	json_array_foreach(olds, i, old)
		if (has_text(old, "kind", text_at(finding, "kind")))
			return flag_at(row, "passed") ? SOUND : UNSEEN;
	return UNSEEN;
}

static enum state state_in_row(const struct comparer *c, const json_t *pair, const json_t *row,
			       const json_t *finding)
{
	if (!row_is_whole(row))
		return UNSEEN;
	if (is_matrix_of(row, finding))
		return state_in_matrix(c->results[NEW], row, finding);
	if (has_text(row, "test", "doctor"))
		return state_in_checks(json_array_get(pair, OLD), row, finding);
	if (has_text(finding, "kind", "clock") && flag_at(row, "trusted"))
		return SOUND;
	return has_text(finding, "kind", "corrupt") && flag_at(row, "verified") ? SOUND : UNSEEN;
}

static enum state state_now(const struct comparer *c, const json_t *finding)
{
	enum state worst = UNSEEN;
	json_t *pair, *row;
	size_t i, j;

	json_array_foreach(c->pairs, i, pair) {
		json_array_foreach(json_array_get(pair, NEW), j, row) {
			enum state state = state_in_row(c, pair, row, finding);

			worst = MAX(worst, state);
		}
	}
	return worst;
}

/* With --only, a cluster's finding counts if it is of one of the matrices that are compared. */
static bool is_asked_about(const struct comparer *c, const json_t *finding)
{
	json_t *pair;
	size_t i;

	if (!c->criteria->only->count || !json_object_get(finding, "rail"))
		return true;
	json_array_foreach(c->pairs, i, pair)
		if (is_matrix_of(json_array_get(json_array_get(pair, OLD), 0), finding))
			return true;
	return false;
}

/* Whether the same hosts have another fault now. */
static bool is_blamed(json_t *findings, const json_t *old)
{
	const char *key;
	json_t *finding;

	json_object_foreach(findings, key, finding)
		if (json_object_get(old, "rail") && strcmp(part_of(finding).text, part_of(old).text) == 0)
			return true;
	return false;
}

static void judge_gone(const struct comparer *c, const json_t *finding)
{
	const json_t *new = c->results[NEW];
	enum state state = *result_unfinished(new).text ? UNSEEN : state_now(c, finding);

	if (state == SOUND)
		json_array_append_new(json_object_get(c->document, "mended"),
				      json_pack("{so sO}", "part", text_to_json(part_of(finding).text),
						"finding", finding));
	else
		not_judged_add(c->document, "unconfirmed", rerun_advice(c->results[OLD], NULL, 0).text,
			       "%.300s does not %s %s, of which %.300s says: %s",
			       source_name(c->sources, NEW),
			       state == UNSEEN ? "have a full test of" : "show a sound figure for",
			       part_of(finding).text, source_name(c->sources, OLD), words_of(finding).text);
}

void findings_compare(const struct comparer *c)
{
	json_t *olds = index_findings(c->results[OLD]), *news = index_findings(c->results[NEW]), *finding;
	const char *key;

	json_object_foreach(news, key, finding) {
		if (!is_asked_about(c, finding))
			continue;
		if (json_object_get(olds, key))
			json_array_append(json_object_get(c->document, "still_found"), finding);
		else
			comparer_regression(c, "%s", words_of(finding).text);
	}
	json_object_foreach(olds, key, finding)
		if (is_asked_about(c, finding) && !json_object_get(news, key) && !is_blamed(news, finding))
			judge_gone(c, finding);
	json_decref(olds);
	json_decref(news);
}
