/* SPDX-License-Identifier: BSD-2-Clause */
/* Judges results by the thresholds of --expect. */
#include "report/expect.h"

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

/* A row's figure, or one link's. */
struct reading {
	const json_t *row;
	bool of_link;
	struct link link; /* its value is the row's too, and NAN where that failed */
	double judged;	  /* that, or its share of the line rate */
	bool starved;
};

/* How one threshold fares on one result. */
struct hearing {
	const struct threshold *threshold;
	const json_t *result;
	size_t count, missed;
	struct reading worst;
	bool no_line_rate;
	size_t doubts;	      /* rows and links that cannot be judged */
	struct reading doubt; /* the first of them */
	const char *why;
	const json_t *lacking; /* a row that should have the figure, and does not */
};

static bool command_gives(const char *command, const struct figure *figure)
{
	if (strcmp(command, "survey") == 0)
		return figure_is_of(figure, "lat") || figure_is_of(figure, "bw") ||
		       figure_is_of(figure, "connect");
	return figure_is_of(figure, command);
}

int expect_check(const struct texts *thresholds, const char *command, struct error *err)
{
	struct threshold t;

	for (unsigned i = 0; i < thresholds->count; i++) {
		if (threshold_parse(&t, thresholds->item[i], err))
			return -1;
		if (command && !command_gives(command, t.figure))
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

static void doubt(struct hearing *h, struct reading reading, const char *why)
{
	if (h->doubts++)
		return;
	h->doubt = reading;
	h->why = why;
}

/* Starving spoils rates and times. It is no excuse for a failure or a loss. */
static void hear(struct hearing *h, struct reading reading)
{
	if (isnan(reading.judged) && !isnan(reading.link.value)) {
		h->no_line_rate = true;
		return;
	}
	if (reading.starved && !isnan(reading.judged) && !threshold_is_met(h->threshold, reading.judged) &&
	    (h->threshold->figure->measure != MEASURE_COUNT || h->threshold->figure->higher_is_better)) {
		doubt(h, reading, "falls short, but its thread was starved of CPU time");
		return;
	}
	if (!h->count++ || badness(h->threshold, reading.judged) > badness(h->threshold, h->worst.judged))
		h->worst = reading;
	h->missed += !threshold_is_met(h->threshold, reading.judged);
}

static const char *hop_key(char key[static 48], size_t from, size_t to)
{
	snprintf(key, 48, "%zu %zu", from, to);
	return key;
}

/* The line rate is looked up only where it is needed: there may be millions of links. */
static void hear_links(struct hearing *h, const json_t *row)
{
	json_t *starved = json_object(), *hop;
	char key[48];
	size_t i;

	json_array_foreach(links_starved(row), i, hop)
		json_object_set_new(starved,
				    hop_key(key, json_integer_value(json_array_get(hop, 0)),
					    json_integer_value(json_array_get(hop, 1))),
				    json_true());
	for_each_link(each, row) {
		bool is_starved = json_object_size(starved) &&
				  flag_at(starved, hop_key(key, each.link.from, each.link.to));
		double line = 1;

		if (h->threshold->of_line)
			line = fmin(number_at(links_end(h->result, row, each.link.from), "line_gbps"),
				    number_at(links_end(h->result, row, each.link.to), "line_gbps"));
		hear(h, (struct reading){ row, true, each.link, line > 0 ? each.link.value / line : NAN,
					  is_starved });
	}
	json_decref(starved);
}

/* Nothing that a row goes on to measure can take back a sample, a stall or a loss. */
static bool is_missed_for_good(const struct threshold *t, double value)
{
	static const char *const growing[] = { "max", "longest_stall", "lost", "failed", NULL };

	return text_find(growing, t->figure->name) >= 0 && !(t->relation & ABOVE) && value >= t->limit &&
	       !threshold_is_met(t, value);
}

/* By default register tries each kind of memory and paging, to see which of them the host has. */
static bool was_asked_for(const json_t *result, const json_t *row)
{
	const char *key;
	json_t *value;

	if (strcmp(text_at(row, "test"), "register") != 0)
		return true;
	json_object_foreach(json_object_get(row, "params"), key, value)
		if (!strcasestr(rerun_arguments(result).text, value_label(value).text))
			return false;
	return true;
}

static bool is_always_measured(const struct figure *figure, const json_t *row)
{
	bool is_flow = strcmp(text_at(row, "test"), "lat") == 0 || strcmp(text_at(row, "test"), "bw") == 0;

	return is_flow && (figure->is_main || figure->in_latency || strcmp(figure->name, "lost") == 0);
}

static void hear_row(struct hearing *h, const json_t *row)
{
	const struct threshold *t = h->threshold;
	const json_t *share = json_object_get(row, "line_share");
	bool failed = row_has_status(row, "failed"), applies = figure_is_of(t->figure, text_at(row, "test"));
	double value = failed && strcmp(t->figure->name, "failed") != 0 ? NAN : figure_in(t->figure, row);
	struct reading reading = { row, .link.value = value, .judged = value,
				   .starved = flag_at(row, "starved") };

	if (row_is_retest(row) || !selector_matches(t->selector, row))
		return;
	if (row_has_status(row, "unsupported") && !was_asked_for(h->result, row))
		return;
	if (t->of_line)
		reading.judged = json_is_number(share) && !failed ? json_number_value(share) : NAN;
	if (links_figure(row) == t->figure)
		hear_links(h, row);
	else if (applies && row_has_status(row, "unsupported"))
		doubt(h, reading, "is unsupported");
	else if (applies && !failed && row_is_cut_short(row) && !is_missed_for_good(t, value))
		doubt(h, reading, "was cut short");
	else if (!isnan(value) || (failed && applies))
		hear(h, reading);
	else if (applies && is_always_measured(t->figure, row))
		h->lacking = row;
}

static const char *host_at(const struct hearing *h, const struct reading *reading, size_t place)
{
	return text_at(links_end(h->result, reading->row, place), "host");
}

static struct label name_of(const struct hearing *h, const struct reading *reading)
{
	struct label name = row_name(reading->row, NAME_WHOLE);

	if (reading->of_link)
		text_append(name.text, sizeof name.text, " from %s to %s",
			    host_at(h, reading, reading->link.from), host_at(h, reading, reading->link.to));
	return name;
}

static struct label describe_worst(const struct hearing *h)
{
	const struct reading *worst = &h->worst;
	struct label said = name_of(h, worst);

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

static json_t *add_expectation(json_t *result, const struct hearing *h, bool met, const char *message)
{
	json_t *entry =
		json_pack("{ss sb sI sI so so}", "threshold", h->threshold->text, "met", met, "judged",
			  (json_int_t)h->count, "missed", (json_int_t)h->missed, "worst",
			  figure(h->count ? h->worst.link.value : NAN), "message", text_to_json(message));

	json_array_append_new(json_object_get(result, "expectations"), entry);
	return entry;
}

static struct label what_would_settle(const struct hearing *h)
{
	const struct threshold *t = h->threshold;
	struct label advice = { "" }, op = label_at(h->worst.row, "op");

	if (!row_has_status(h->doubt.row, "unsupported") && (!h->lacking || h->doubt.row != h->lacking))
		return rerun_advice(h->result, h->doubt.row, 0);
	if (!*op.text || strcmp(op.text, text_at(h->doubt.row, "op")) == 0)
		return (struct label){
			"leave that row out of the run's options, or of the threshold's words"
		};
	text_append(advice.text, sizeof advice.text, "name the rows that have it, as in --expect '%s%s%s'",
		    op.text, *t->selector ? "," : ":", t->text);
	return advice;
}

static void record_doubt(json_t *result, const struct hearing *h)
{
	char message[2048] = "";

	text_append(message, sizeof message, "%s cannot be judged: ", h->threshold->text);
	if (h->doubts)
		text_append(message, sizeof message, "%s %s", name_of(h, &h->doubt).text, h->why);
	else
		text_append(message, sizeof message, "the run %s", result_unfinished(result).text);
	if (h->doubts > 1)
		text_append(message, sizeof message, " (the first of %zu)", h->doubts);
	json_object_set_new(add_expectation(result, h, false, message), "not_judged", json_true());
	not_judged_add(result, "threshold", what_would_settle(h).text, "%s", message);
}

static void record(json_t *result, const struct hearing *h, const char *outcome)
{
	bool met = h->count && !h->missed;
	char message[2048];

	snprintf(message, sizeof message, "%s %s", h->threshold->text, outcome);
	add_expectation(result, h, met, message);
	if (met)
		return;
	json_t *finding = json_pack("{ss ss so}", "kind", "threshold", "threshold", h->threshold->text,
				    "message", text_to_json(message));

	if (h->worst.of_link)
		json_object_set_new(finding, "hosts",
				    json_pack("[ss]", host_at(h, &h->worst, h->worst.link.from),
					      host_at(h, &h->worst, h->worst.link.to)));
	json_array_append_new(json_object_get(result, "findings"), finding);
}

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
	if (h.count && h.lacking)
		doubt(&h, (struct reading){ h.lacking }, "does not have that figure");
	const char *things = h.worst.of_link ? "links" : "rows", *verb = h.missed ? "missed" : "met";

	if (broke_off(result) && !h.missed) {
		record(result, &(struct hearing){ t }, "cannot be met, as the run failed");
		return true;
	}
	if (h.no_line_rate)
		error_set(err, "usage", "give it in Gb/s, as in 'gbps>=380'",
			  "--expect: '%s' needs the line rate, and this result does not have it", t->text);
	if (!h.no_line_rate && !h.missed &&
	    (h.doubts || (*result_unfinished(result).text &&
			  (h.count || command_gives(text_at(result, "command"), t->figure))))) {
		record_doubt(result, &h);
		return true;
	}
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

/* A new array of the items of @list whose @key is not "threshold". */
static json_t *without_thresholds(const json_t *list, const char *key)
{
	json_t *others = json_array(), *item;
	size_t i;

	json_array_foreach(list, i, item)
		if (strcmp(text_at(item, key), "threshold") != 0)
			json_array_append(others, item);
	return others;
}

json_t *expect_other_findings(const json_t *result)
{
	return without_thresholds(json_object_get(result, "findings"), "kind");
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
		if (json_object_get(result, "not_judged"))
			json_object_set_new(
				result, "not_judged",
				without_thresholds(json_object_get(result, "not_judged"), "code"));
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

static bool was_missed(const json_t *expectation)
{
	return !flag_at(expectation, "met") && !flag_at(expectation, "not_judged");
}

size_t expect_missed(const json_t *result)
{
	size_t missed = 0, i;
	json_t *each;

	json_array_foreach(json_object_get(result, "expectations"), i, each)
		missed += was_missed(each);
	return missed;
}

void expect_print(FILE *out, const json_t *result, bool only_unmet)
{
	const json_t *expectations = json_object_get(result, "expectations"),
		     *unjudged = json_object_get(result, "not_judged");
	json_t *each;
	size_t i;

	if (!only_unmet && json_array_size(expectations) + json_array_size(unjudged))
		fputc('\n', out);
	json_array_foreach(expectations, i, each) {
		if (was_missed(each))
			fprintf(out, "%s%s\n", only_unmet ? "rdmameter: " : "FAIL  ",
				label_at(each, "message").text);
		else if (flag_at(each, "met") && !only_unmet)
			fprintf(out, "PASS  %s\n", label_at(each, "message").text);
	}
	json_array_foreach(unjudged, i, each) {
		fprintf(out, "%s%s\n", only_unmet ? "rdmameter: not judged: " : "NOT JUDGED  ",
			label_at(each, "message").text);
		if (*text_at(each, "remedy"))
			fprintf(out, "            To settle it, %s\n", label_at(each, "remedy").text);
	}
}

void expect_print_outcome(FILE *out, const json_t *results)
{
	json_t *missed = json_array(), *unjudged = json_array(), *result, *each;
	size_t i, j;

	json_array_foreach(results, i, result) {
		json_array_extend(unjudged, json_object_get(result, "not_judged"));
		json_array_foreach(json_object_get(result, "expectations"), j, each)
			if (was_missed(each))
				json_array_append(missed, each);
	}
	if (json_array_size(missed))
		fprintf(out, "Missed: %s%s", not_judged_summary(missed).text,
			json_array_size(unjudged) ? ". " : "");
	if (json_array_size(unjudged))
		fprintf(out, "Not judged: %s", not_judged_summary(unjudged).text);
	fputs(json_array_size(missed) + json_array_size(unjudged) ? "\n\n" : "Every threshold was met.\n\n",
	      out);
	json_decref(missed);
	json_decref(unjudged);
}
