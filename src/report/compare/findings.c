/* SPDX-License-Identifier: BSD-2-Clause */
/* Compares the findings of two results: which are new, which are mended, and which are still there. */
#include "report/cluster_notes.h"
#include "report/compare/parts.h"
#include "report/expect.h"
#include "report/links.h"
#include "report/outcome.h"
#include "report/rows.h"

#include <math.h>
#include <stdlib.h>

/* What the rows of a result show of the part that a finding names. The worst that any shows counts. */
enum part_state { UNSEEN, HEALTHY, FAULTY };

/* "node3", "node2 and node5 on rail 1", or the kind of a finding that names no host. */
static struct label part_of(const json_t *finding)
{
	struct label part = list_label(json_object_get(finding, "hosts"), " and ");

	if (finding_is_of_rail(finding))
		return label_of("rail %.0f", number_at(finding, "rail"));
	if (finding_is_of_many(finding))
		part = label_of("%.900s", finding_host_list(finding).text);
	if (number_at(finding, "rail"))
		label_add(&part, " on rail %.0f", number_at(finding, "rail"));
	return *part.text ? part : label_at(finding, "kind");
}

/* A new object of the findings of @result, by their kind, rail and hosts. */
static json_t *index_findings(const json_t *result)
{
	json_auto_t *findings = expect_other_findings(result);
	json_t *index = json_object();

	for_each_json(finding, findings) {
		const json_t *hosts = json_object_get(finding, "hosts");
		struct label one = value_label(json_array_get(hosts, 0)),
			     other = value_label(json_array_get(hosts, 1));
		bool in_order = strcmp(one.text, other.text) < 0;
		struct label key =
			label_of("%.64s %g %s %s", text_at(finding, "kind"), number_at(finding, "rail"),
				 in_order ? one.text : other.text, in_order ? other.text : one.text);

		if (finding_is_of_many(finding))
			key = label_of("%.64s %s", text_at(finding, "kind"), part_of(finding).text);
		/* Which of a path's links are seen to be bad is chance. */
		if (number_at(finding, "links"))
			key = label_of("%.64s %g", text_at(finding, "kind"), number_at(finding, "rail"));
		if (!json_object_get(index, key.text))
			json_object_set(index, key.text, finding);
	}
	return index;
}

static struct label words_of(const json_t *finding)
{
	if (*text_at(finding, "message"))
		return label_at(finding, "message");
	return label_of("%s: %s", part_of(finding).text, text_at(finding, "kind"));
}

static bool is_matrix_of(const json_t *row, const json_t *finding)
{
	const struct figure *figure = figure_named(text_at(finding, "figure"));

	return links_figure(row) && (!figure || figure == links_figure(row)) &&
	       param_at(row, "rail") == number_at(finding, "rail");
}

static size_t place_of(const json_t *result, const json_t *row, const json_t *host)
{
	for (size_t place = 0; place < links_places(row); place++)
		if (json_equal(json_object_get(links_end(result, row, place), "host"), host))
			return place;
	return SIZE_MAX;
}

/* A cluster's verdict is relative: a slow host stops standing out if all the others slow down too. */
static enum part_state state_of_figure(const json_t *row, const json_t *finding, double value)
{
	double standard = number_at(finding, "standard"), slack = number_at(row, "threshold_percent") / 100;

	if (isnan(value))
		return UNSEEN;
	if (!standard)
		return HEALTHY;
	if (links_figure(row)->higher_is_better)
		return value >= standard * (1 - slack) ? HEALTHY : FAULTY;
	return value <= standard * (1 + slack) ? HEALTHY : FAULTY;
}

static enum part_state state_in_matrix(const json_t *result, const json_t *row, const json_t *finding)
{
	const json_t *hosts = json_object_get(finding, "hosts");
	size_t one = place_of(result, row, json_array_get(hosts, 0)),
	       other = place_of(result, row, json_array_get(hosts, 1));
	double out = NAN, back = NAN;

	if (json_array_size(hosts) == 1 && one != SIZE_MAX) {
		double *medians = links_medians(row);

		out = medians[2 * one];
		back = medians[2 * one + 1];
		free(medians);
	}
	for_each_link(each, other == SIZE_MAX ? NULL : row) {
		if (each.link.from == one && each.link.to == other)
			out = each.link.value;
		if (each.link.from == other && each.link.to == one)
			back = each.link.value;
	}
	enum part_state sending = state_of_figure(row, finding, out),
			receiving = state_of_figure(row, finding, back);

	if (sending == FAULTY || receiving == FAULTY)
		return FAULTY;
	if (text_is(finding, "direction", "sending"))
		return sending;
	return text_is(finding, "direction", "receiving") ? receiving : MIN(sending, receiving);
}

/* A new array that says, for each place, whether the finding names its host. */
static bool *places_named(const json_t *result, const json_t *row, const json_t *finding)
{
	bool *named = new_array(links_places(row), bool);
	json_auto_t *hosts = json_object();

	for_each_at(host, finding, "hosts")
		json_object_set(hosts, json_string_value(host), json_true());
	for (size_t place = 0; place < links_places(row); place++)
		named[place] = json_object_get(hosts, links_host(result, row, place));
	return named;
}

/* A group or a path is mended if far fewer of its links are bad, and a rail if its healthy figure is. */
static enum part_state state_of_many(const json_t *result, const json_t *row, const json_t *finding)
{
	const double far_fewer = 0.25;
	double path_links = number_at(finding, "links"), tried = 0, bad = 0;

	if (finding_is_of_rail(finding))
		return state_of_figure(row, finding, links_standard(row));
	if (path_links && number_at(row, "uncovered"))
		return UNSEEN;
	bool *named = places_named(result, row, finding);

	for_each_link(each, row) {
		int ends_named = named[each.link.from] + named[each.link.to];

		if (ends_named == 1 || (ends_named && path_links)) {
			tried++;
			bad += state_of_figure(row, finding, each.link.value) != HEALTHY;
		}
	}
	free(named);
	if (!tried)
		return UNSEEN;
	return bad < far_fewer * (path_links ?: tried) ? HEALTHY : FAULTY;
}

/* One of the doctor's checks. The rows of @olds tell which check gives that kind of finding. */
static enum part_state state_in_checks(const json_t *olds, const json_t *row, const json_t *finding)
{
	bool same_check = json_equal(json_object_get(row, "hosts"), json_object_get(finding, "hosts")) &&
			  find_text(olds, "kind", text_at(finding, "kind"));

	return same_check && flag_at(row, "passed") ? HEALTHY : UNSEEN;
}

static enum part_state state_in_row(const struct comparer *c, const json_t *pair, const json_t *row,
				    const json_t *finding)
{
	if (!row_is_whole(row))
		return UNSEEN;
	if (is_matrix_of(row, finding) && finding_is_of_many(finding))
		return state_of_many(c->results[NEW], row, finding);
	if (is_matrix_of(row, finding))
		return state_in_matrix(c->results[NEW], row, finding);
	if (text_is(row, "test", "doctor"))
		return state_in_checks(json_array_get(pair, OLD), row, finding);
	if (text_is(finding, "kind", "clock") && flag_at(row, "trusted"))
		return HEALTHY;
	return text_is(finding, "kind", "corrupt") && flag_at(row, "verified") ? HEALTHY : UNSEEN;
}

static enum part_state state_now(const struct comparer *c, const json_t *finding)
{
	enum part_state worst = UNSEEN;

	for_each_json(pair, c->pairs) {
		for_each_json(row, json_array_get(pair, NEW)) {
			enum part_state state = state_in_row(c, pair, row, finding);

			worst = MAX(worst, state);
		}
	}
	return worst;
}

/* With --only, a cluster's finding counts if it is of one of the matrices that are compared. */
static bool is_asked_about(const struct comparer *c, const json_t *finding)
{
	if (!c->criteria->only->count || !json_object_get(finding, "rail"))
		return true;
	for_each_json(pair, c->pairs)
		if (is_matrix_of(json_array_get(json_array_get(pair, OLD), 0), finding))
			return true;
	return false;
}

/* Whether the same hosts have another fault now. */
static bool has_other_fault(json_t *findings, const json_t *old)
{
	for_each_member(key, finding, findings)
		if (json_object_get(old, "rail") && strcmp(part_of(finding).text, part_of(old).text) == 0)
			return true;
	return false;
}

static void judge_gone(const struct comparer *c, const json_t *finding)
{
	const json_t *new = c->results[NEW];
	enum part_state state = *result_unfinished(new).text ? UNSEEN : state_now(c, finding);

	if (state == HEALTHY)
		append_at(c->document, "mended",
			  json_pack("{so sO}", "part", text_to_json(part_of(finding).text), "finding",
				    finding));
	else
		comparer_not_judged(
			c, "unconfirmed", OLD, NULL,
			sentence("%.300s does not %s %s, of which %.300s says: %s",
				 source_name(c->sources, NEW),
				 state == UNSEEN ? "have a full test of" : "show a healthy figure for",
				 part_of(finding).text, source_name(c->sources, OLD),
				 words_of(finding).text));
}

void findings_compare(const struct comparer *c)
{
	json_auto_t *olds = index_findings(c->results[OLD]), *news = index_findings(c->results[NEW]);

	for_each_member(key, finding, news) {
		if (!is_asked_about(c, finding))
			continue;
		if (json_object_get(olds, key))
			json_array_append(json_object_get(c->document, "still_found"), finding);
		else
			comparer_regression(c, json_string(words_of(finding).text));
	}
	for_each_member(key, finding, olds)
		if (is_asked_about(c, finding) && !json_object_get(news, key) &&
		    !has_other_fault(news, finding))
			judge_gone(c, finding);
}
