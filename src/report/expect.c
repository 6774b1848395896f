/* SPDX-License-Identifier: BSD-2-Clause */
/* Judges results by the thresholds of --expect. */
#include "report/expect.h"

#include "report/adapters.h"
#include "report/links.h"
#include "report/outcome.h"
#include "report/rerun.h"
#include "report/rows.h"
#include "report/threshold.h"

#include <math.h>
#include <stdlib.h>

/* A row's figure, or one link's. */
struct observation {
	const json_t *row;
	bool of_link;
	struct matrix_link link; /* for a row too, whose value is NAN if it failed */
	double judged;		 /* that, or its share of the line rate */
};

/* How one threshold fares on one result. */
struct threshold_check {
	const struct threshold *threshold;
	const json_t *result;
	size_t count, missed;
	struct observation worst;
	bool no_line_rate;
	size_t doubts;		  /* rows and links that cannot be judged */
	struct observation doubt; /* the first of them */
	const char *why;
	const json_t *lacking; /* a row that should have the figure, and does not */
};

static bool command_gives(const char *command, const struct figure *figure)
{
	bool of_flow = figure_is_of(figure, "lat") || figure_is_of(figure, "bw");

	if (strcmp(command, "perftest") == 0 || strcmp(command, "adapters") == 0)
		return of_flow;
	if (strcmp(command, "survey") == 0)
		return of_flow || figure_is_of(figure, "connect");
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
	if (t->relation & BELOW)
		return over;
	return t->relation & ABOVE ? -over : fabs(over);
}

static void doubt(struct threshold_check *c, struct observation seen, const char *why)
{
	if (c->doubts++)
		return;
	c->doubt = seen;
	c->why = why;
}

/* Starving makes rates and times worse. It is no excuse for a failure or a loss. */
static void check_value(struct threshold_check *c, struct observation seen)
{
	if (isnan(seen.judged) && !isnan(seen.link.value)) {
		c->no_line_rate = true;
		return;
	}
	if (seen.link.starved && !isnan(seen.judged) && !threshold_is_met(c->threshold, seen.judged) &&
	    (c->threshold->figure->measure != MEASURE_COUNT || c->threshold->figure->higher_is_better)) {
		doubt(c, seen, "falls short, but its thread was starved of CPU time");
		return;
	}
	if (!c->count++ || badness(c->threshold, seen.judged) > badness(c->threshold, c->worst.judged))
		c->worst = seen;
	c->missed += !threshold_is_met(c->threshold, seen.judged);
}

/* A link that failed in one matrix is left out of the later ones. */
static bool rail_is_cut(const json_t *result, const json_t *row)
{
	for_each_at(finding, result, "findings")
		if (text_is(finding, "kind", "unreachable") &&
		    number_at(finding, "rail") == param_at(row, "rail"))
			return true;
	return false;
}

/* The line rate is looked up only where it is needed: there may be millions of links. */
static void check_links(struct threshold_check *c, const json_t *row)
{
	struct link_index index = links_index(row);

	if (!index.links)
		doubt(c, (struct observation){ row }, "has more links than there is memory for");
	if (rail_is_cut(c->result, row))
		doubt(c, (struct observation){ row }, "is of hosts that cannot all reach each other");
	for (size_t i = 0; i < index.count; i++) {
		struct matrix_link link = index.links[i];
		double line = 1;

		if (c->threshold->of_line)
			line = fmin(number_at(links_end(c->result, row, link.from), "line_gbps"),
				    number_at(links_end(c->result, row, link.to), "line_gbps"));
		check_value(c, (struct observation){ row, true, link, line > 0 ? link.value / line : NAN });
	}
	free(index.links);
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
	if (!text_is(row, "test", "register"))
		return true;
	for_each_member(key, value, json_object_get(row, "params"))
		if (!strcasestr(rerun_arguments(result).text, value_label(value).text))
			return false;
	return true;
}

static void check_row(struct threshold_check *c, const json_t *row)
{
	const struct threshold *t = c->threshold;
	const json_t *share = json_object_get(row, "line_share");
	bool failed = row_has_status(row, "failed"), applies = figure_is_of(t->figure, text_at(row, "test"));
	double value = failed && !figure_is(t->figure, "failed") ? NAN : figure_in(t->figure, row);
	struct observation seen = { row, .link.value = value, .judged = value,
				    .link.starved = flag_at(row, "starved") };

	if (row_is_retest(row) || !selector_matches(t->selector, row))
		return;
	if (row_has_status(row, "unsupported") && !was_asked_for(c->result, row))
		return;
	if (t->of_line)
		seen.judged = json_is_number(share) && !failed ? json_number_value(share) : NAN;
	if (applies && row_has_status(row, "unsupported"))
		doubt(c, seen, "is unsupported");
	else if (links_figure(row) == t->figure)
		check_links(c, row);
	else if (applies && !failed && row_is_cut_short(row) && !is_missed_for_good(t, value))
		doubt(c, seen, "was cut short");
	else if (!isnan(value) || (failed && applies))
		check_value(c, seen);
	else if (figure_is_always_in(t->figure, row))
		c->lacking = row;
}

/* A sum would hide one slow adapter, and so would the percentiles of all samples. */
static bool is_for_each_adapter(const struct threshold_check *c, const json_t *row)
{
	const struct threshold *t = c->threshold;

	if (!selector_matches(t->selector, row))
		return true;
	if (!figure_json(t->figure, item_at(row, "adapters", 0)))
		return false;
	return t->of_line || t->figure->in_latency || text_is(c->result, "command", "adapters");
}

/* The rows that stand for its adapters are added to @kept, since @c points at them. */
static void check_row_or_adapters(struct threshold_check *c, const json_t *row, json_t *kept)
{
	if (!count_at(row, "adapters") || !is_for_each_adapter(c, row)) {
		check_row(c, row);
		return;
	}
	json_t *rows = adapter_rows(row);

	json_array_append_new(kept, rows);
	for_each_json(own, rows)
		check_row(c, own);
}

static struct label name_of(const struct threshold_check *c, const struct observation *seen)
{
	struct label name = row_name(seen->row, NAME_WHOLE);

	if (seen->of_link)
		label_add(&name, " from %s to %s", links_host(c->result, seen->row, seen->link.from),
			  links_host(c->result, seen->row, seen->link.to));
	return name;
}

static struct label describe_worst(const struct threshold_check *c)
{
	const struct observation *worst = &c->worst;
	struct label said = name_of(c, worst);

	if (isnan(worst->link.value))
		label_add(&said, ", which failed");
	else
		label_add(&said, ", with %s%s", figure_show(c->threshold->figure, worst->link.value).text,
			  figure_is(c->threshold->figure, "failed") ? " failed" : "");
	if (c->threshold->of_line && !isnan(worst->link.value))
		label_add(&said, " (%.1f%% of the line rate)", 100 * worst->judged);
	return said;
}

static json_t *add_expectation(json_t *result, const struct threshold_check *c, bool met, json_t *message)
{
	json_t *entry = json_pack("{ss sb sI sI so sO}", "threshold", c->threshold->text, "met", met,
				  "judged", (json_int_t)c->count, "missed", (json_int_t)c->missed, "worst",
				  figure(c->count ? c->worst.link.value : NAN), "message", message);

	append_at(result, "expectations", entry);
	return entry;
}

static struct label what_would_settle(const struct threshold_check *c)
{
	const struct threshold *t = c->threshold;
	struct label op = label_at(c->worst.row, "op");

	if (!row_has_status(c->doubt.row, "unsupported") && (!c->lacking || c->doubt.row != c->lacking))
		return rerun_advice(c->result, c->doubt.row, 0);
	if (!*op.text || strcmp(op.text, text_at(c->doubt.row, "op")) == 0)
		return (struct label){
			"leave that row out of the run's options, or of the threshold's words"
		};
	return label_of("name the rows that have it, as in --expect '%s%s%s'", op.text,
			*t->selector ? "," : ":", t->text);
}

static void record_doubt(json_t *result, const struct threshold_check *c)
{
	struct label why = c->doubts ? label_of("%s %s", name_of(c, &c->doubt).text, c->why)
				     : label_of("the run %s", result_unfinished(result).text);

	if (c->doubts > 1)
		label_add(&why, " (the first of %zu)", c->doubts);
	json_t *message = sentence("%s cannot be judged: %s", c->threshold->text, why.text);

	json_object_set_new(add_expectation(result, c, false, message), "not_judged", json_true());
	not_judged_add(result, "threshold", what_would_settle(c).text, message);
}

/* Takes over @message. */
static void record(json_t *result, const struct threshold_check *c, json_t *message)
{
	const struct observation *worst = &c->worst;
	bool met = c->count && !c->missed;
	json_t *hosts = NULL;

	add_expectation(result, c, met, message);
	if (!met && worst->of_link)
		hosts = json_pack("[ss]", links_host(result, worst->row, worst->link.from),
				  links_host(result, worst->row, worst->link.to));
	if (!met)
		append_at(result, "findings",
			  json_pack("{ss ss sO so*}", "kind", "threshold", "threshold", c->threshold->text,
				    "message", message, "hosts", hosts));
	json_decref(message);
}

/* Returns whether @t applies to @result. Rows that lack its figure are not enough for that. */
static bool judge(const struct threshold *t, json_t *result, struct error *err)
{
	struct threshold_check c = { t, result };
	json_auto_t *kept = json_array();

	for_each_row(row, result)
		check_row_or_adapters(&c, row, kept);
	bool unfinished = *result_unfinished(result).text &&
			  (c.count || command_gives(text_at(result, "command"), t->figure));
	bool applies = c.count || c.doubts || unfinished || result_failed(result);
	const char *things = c.worst.of_link ? "links" : "rows", *verb = c.missed ? "missed" : "met";

	if (text_is(c.worst.row, "kind", "adapter"))
		things = "adapters' figures";
	if (c.lacking)
		doubt(&c, (struct observation){ c.lacking }, "does not have that figure");
	if (result_failed(result) && !c.missed)
		record(result, &(struct threshold_check){ t },
		       sentence("%s cannot be met, as the run failed", t->text));
	else if (c.no_line_rate)
		error_set(err, "usage", "give it in Gb/s, as in 'gbps>=380'",
			  "--expect: '%s' needs the line rate, and this result does not have it", t->text);
	else if (!c.missed && (c.doubts || unfinished))
		record_doubt(result, &c);
	else if (c.count == 1)
		record(result, &c, sentence("%s was %s by %s", t->text, verb, describe_worst(&c).text));
	else if (c.count)
		record(result, &c,
		       sentence("%s was %s by %zu of %zu %s; the worst is %s", t->text, verb,
				c.missed ?: c.count, c.count, things, describe_worst(&c).text));
	return applies;
}

/* A new array of the items of @list whose @key is not "threshold". */
static json_t *without_thresholds(const json_t *list, const char *key)
{
	json_t *others = json_array();

	for_each_json(item, list)
		if (!text_is(item, key, "threshold"))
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

	if (!thresholds->count)
		return 0;
	for_each_json(result, results) {
		json_object_set_new(result, "findings", expect_other_findings(result));
		json_object_set_new(result, "expectations", json_array());
		if (json_object_get(result, "not_judged"))
			json_object_set_new(
				result, "not_judged",
				without_thresholds(json_object_get(result, "not_judged"), "code"));
	}
	for (unsigned n = 0; n < thresholds->count && !threshold_parse(&t, thresholds->item[n], err); n++) {
		bool applied = false;

		for_each_json(result, results)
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

json_t *expect_missed(const json_t *results)
{
	json_t *missed = json_array();

	for_each_json(result, results)
		for_each_at(each, result, "expectations")
			if (was_missed(each))
				json_array_append(missed, each);
	return missed;
}

void expect_print(FILE *out, const json_t *result, bool only_unmet)
{
	const json_t *expectations = json_object_get(result, "expectations"),
		     *unjudged = json_object_get(result, "not_judged");

	if (!only_unmet && json_array_size(expectations) + json_array_size(unjudged))
		fputc('\n', out);
	for_each_json(each, expectations) {
		if (was_missed(each))
			fprintf(out, "%s%s\n", only_unmet ? "rdmameter: " : "FAIL  ",
				label_at(each, "message").text);
		else if (flag_at(each, "met") && !only_unmet)
			fprintf(out, "PASS  %s\n", label_at(each, "message").text);
	}
	for_each_json(each, unjudged) {
		fprintf(out, "%s%s\n", only_unmet ? "rdmameter: not judged: " : "NOT JUDGED  ",
			label_at(each, "message").text);
		if (*text_at(each, "remedy"))
			fprintf(out, "            To settle it, %s\n", label_at(each, "remedy").text);
	}
}

void expect_print_outcome(FILE *out, const json_t *results)
{
	json_auto_t *missed = expect_missed(results), *unjudged = gather_at(results, "not_judged");

	if (json_array_size(missed))
		fprintf(out, "Missed: %s%s", not_judged_summary(missed).text,
			json_array_size(unjudged) ? ". " : "");
	if (json_array_size(unjudged))
		fprintf(out, "Not judged: %s", not_judged_summary(unjudged).text);
	fputs(json_array_size(missed) + json_array_size(unjudged) ? "\n\n" : "Every threshold was met.\n\n",
	      out);
}
