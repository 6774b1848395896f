/* SPDX-License-Identifier: BSD-2-Clause */
/* Judges results by the thresholds of --expect. */
#include "report/expect.h"

#include "model/result.h"
#include "model/text.h"
#include "report/links.h"
#include "report/rows.h"
#include "report/threshold.h"

#include <math.h>
#include <string.h>

/* A row's figure, or one link's. */
struct reading {
	const json_t *row;
	bool of_link;
	struct link link; /* its value is the row's too, and NAN where that failed */
	double judged;	  /* that, or its share of the line rate */
};

/* How one threshold fares on one result. */
struct hearing {
	const struct threshold *threshold;
	const json_t *result;
	size_t count, missed;
	struct reading worst;
	bool no_line_rate;
};

int expect_check(const struct texts *thresholds, const char *command, struct error *err)
{
	struct threshold t;

	for (unsigned i = 0; i < thresholds->count; i++) {
		if (threshold_parse(&t, thresholds->item[i], err))
			return -1;
		bool surveyed = figure_is_of(t.figure, "lat") || figure_is_of(t.figure, "bw") ||
				figure_is_of(t.figure, "connect");

		if (command && !(strcmp(command, "survey") == 0 ? surveyed : figure_is_of(t.figure, command)))
			return fail(err, "usage", NULL, "--expect: '%s' can match no row, as %s gives no %s",
				    t.text, command, t.figure->name);
	}
	return 0;
}

/* How far @value is on the wrong side of the limit. */
static double badness(const struct threshold *t, double value)
{
	double over = value - t->limit;

	if (isnan(value))
		return INFINITY;
	if (t->relation == (BELOW | ABOVE))
		return -fabs(over);
	return t->relation & BELOW ? over : t->relation & ABOVE ? -over : fabs(over);
}

static void hear(struct hearing *h, struct reading reading)
{
	if (isnan(reading.judged) && !isnan(reading.link.value)) {
		h->no_line_rate = true;
		return;
	}
	if (!h->count++ || badness(h->threshold, reading.judged) > badness(h->threshold, h->worst.judged))
		h->worst = reading;
	h->missed += !threshold_is_met(h->threshold, reading.judged);
}

/* The line rate is looked up only where it is needed: there may be millions of links. */
static void hear_links(struct hearing *h, const json_t *row)
{
	for_each_link(each, row) {
		double line = 1;

		if (h->threshold->of_line)
			line = fmin(number_at(links_end(h->result, row, each.link.from), "line_gbps"),
				    number_at(links_end(h->result, row, each.link.to), "line_gbps"));
		hear(h, (struct reading){ row, true, each.link, line > 0 ? each.link.value / line : NAN });
	}
}

static void hear_row(struct hearing *h, const json_t *row)
{
	const struct threshold *t = h->threshold;
	const json_t *share = json_object_get(row, "line_share");
	bool failed = row_has_status(row, "failed");
	double value = failed && strcmp(t->figure->name, "failed") != 0 ? NAN : figure_in(t->figure, row);

	if (row_is_retest(row) || !threshold_selects(t, row))
		return;
	if (links_figure(row) == t->figure)
		hear_links(h, row);
	else if (!isnan(value) || (failed && figure_is_of(t->figure, text_at(row, "test"))))
		hear(h, (struct reading){ .row = row,
					  .link.value = value,
					  .judged = !t->of_line		    ? value
						    : json_is_number(share) ? json_number_value(share)
									    : NAN });
}

static const char *host_at(const struct hearing *h, size_t place)
{
	return text_at(links_end(h->result, h->worst.row, place), "host");
}

static struct label describe_worst(const struct hearing *h)
{
	const struct reading *worst = &h->worst;
	struct label said = row_name(worst->row, NAME_WHOLE);

	if (worst->of_link)
		text_append(said.text, sizeof said.text, " from %s to %s", host_at(h, worst->link.from),
			    host_at(h, worst->link.to));
	if (isnan(worst->link.value))
		text_append(said.text, sizeof said.text, ", which failed");
	else
		text_append(said.text, sizeof said.text, ", with %s%s",
			    figure_show(h->threshold->figure, worst->link.value).text,
			    strcmp(h->threshold->figure->name, "failed") == 0 ? " failed" : "");
	if (h->threshold->of_line && !isnan(worst->link.value))
		text_append(said.text, sizeof said.text, " (%.1f%% of the line rate)", 100 * worst->judged);
	return said;
}

static void record(json_t *result, const struct hearing *h, const char *outcome)
{
	char message[2048];

	snprintf(message, sizeof message, "%s %s", h->threshold->text, outcome);
	json_array_append_new(json_object_get(result, "expectations"),
			      json_pack("{ss sb sI sI so so}", "threshold", h->threshold->text, "met",
					h->count && !h->missed, "judged", (json_int_t)h->count, "missed",
					(json_int_t)h->missed, "worst",
					figure(h->count ? h->worst.link.value : NAN), "message",
					text_to_json(message)));
	if (h->count && !h->missed)
		return;
	json_t *finding = json_pack("{ss ss so}", "kind", "threshold", "threshold", h->threshold->text,
				    "message", text_to_json(message));

	if (h->worst.of_link)
		json_object_set_new(
			finding, "hosts",
			json_pack("[ss]", host_at(h, h->worst.link.from), host_at(h, h->worst.link.to)));
	json_array_append_new(json_object_get(result, "findings"), finding);
}

/* A run that broke off cannot pass, since what it did not get to might have missed. Ctrl-C is how a soak
 * ends. */
static bool broke_off(const json_t *result)
{
	const json_t *error = json_object_get(result, "error");

	return json_is_object(error) && strcmp(text_at(error, "code"), "interrupted") != 0;
}

/* Returns whether @t came to a verdict on @result. */
static bool judge(const struct threshold *t, json_t *result, struct error *err)
{
	struct hearing h = { t, result };
	char outcome[1536];
	json_t *row;
	size_t i;

	json_array_foreach(json_object_get(result, "results"), i, row)
		hear_row(&h, row);
	const char *things = h.worst.of_link ? "links" : "rows", *verb = h.missed ? "missed" : "met";

	if (broke_off(result) && !h.missed) {
		record(result, &(struct hearing){ t }, "cannot be met, as the run failed");
		return true;
	}
	if (h.no_line_rate)
		error_set(err, "usage", "give it in Gb/s, as in 'gbps>=380'",
			  "--expect: '%s' needs the line rate, and this result does not have it", t->text);
	if (!h.count || h.no_line_rate)
		return false;
	if (h.count == 1)
		snprintf(outcome, sizeof outcome, "was %s by %s", verb, describe_worst(&h).text);
	else
		snprintf(outcome, sizeof outcome, "was %s by %zu of %zu %s; the worst is %s", verb,
			 h.missed ?: h.count, h.count, things, describe_worst(&h).text);
	record(result, &h, outcome);
	return true;
}

json_t *expect_other_findings(const json_t *result)
{
	json_t *others = json_array(), *finding;
	size_t i;

	json_array_foreach(json_object_get(result, "findings"), i, finding)
		if (strcmp(text_at(finding, "kind"), "threshold") != 0)
			json_array_append(others, finding);
	return others;
}

int expect_judge(const struct texts *thresholds, json_t *results, struct error *err)
{
	struct threshold t;
	json_t *result;
	size_t i;

	if (!thresholds->count)
		return 0;
	json_array_foreach(results, i, result) {
		json_object_set_new(result, "findings", expect_other_findings(result));
		json_object_set_new(result, "expectations", json_array());
	}
	for (unsigned n = 0; n < thresholds->count && !threshold_parse(&t, thresholds->item[n], err); n++) {
		bool applied = false;

		json_array_foreach(results, i, result)
			applied |= judge(&t, result, err);
		if (!applied)
			error_set(err, "usage", NULL, "--expect: '%s' matches no row: none%s%s has %s",
				  t.text, *t.selector ? " that is " : "", t.selector, t.figure->name);
	}
	return error_held(err) ? -1 : 0;
}

bool expect_missed(const json_t *result)
{
	json_t *each;
	size_t i;

	json_array_foreach(json_object_get(result, "expectations"), i, each)
		if (!json_is_true(json_object_get(each, "met")))
			return true;
	return false;
}

void expect_print(FILE *out, const json_t *result, bool only_missed)
{
	json_t *each;
	size_t i;

	json_array_foreach(json_object_get(result, "expectations"), i, each) {
		bool met = json_is_true(json_object_get(each, "met"));

		if (!only_missed)
			fprintf(out, "%s%s  %s\n", i ? "" : "\n", met ? "PASS" : "FAIL",
				label_at(each, "message").text);
		else if (!met)
			fprintf(out, "rdmameter: %s\n", label_at(each, "message").text);
	}
}
