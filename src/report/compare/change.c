/* SPDX-License-Identifier: BSD-2-Clause */
/* Judges the change of each figure: good, a regression, or neither. */
#include "report/compare/change.h"

#include "report/outcome.h"
#include "report/rerun.h"
#include "report/rows.h"

#include <math.h>
#include <stdlib.h>

/* Each is for both sides. A tail's wide threshold keeps off most of its false alarms. */
#define FALSE_ALARMS 0.02
#define TAIL_FALSE_ALARMS 0.10
#define MISSED_LOSSES 0.05

enum { ENOUGH_REPEATS = 5, MOST_REPEATS = 1000 };

enum change_verdict { WORSE, BETTER, UNDER_THRESHOLD, WITHIN_NOISE, NOISE_UNKNOWN, TOO_NOISY, STARVED };

static const char *const verdict_names[] = { "worse",	      "better",	   "under_threshold", "within_noise",
					     "noise_unknown", "too_noisy", "starved" };

static bool is_starved(const json_t *row)
{
	return row_is_whole(row) && flag_at(row, "starved");
}

static bool is_clean(const json_t *row)
{
	return row_is_whole(row) && !flag_at(row, "starved");
}

/* Starved repeats are left out, unless they are the most. */
static bool take_rows(struct change *change, int side, const json_t *rows)
{
	double *values = new_array(json_array_size(rows), double);
	size_t count = rows_collect(values, rows, change->figure, is_clean);
	size_t starved = rows_collect(values + count, rows, change->figure, is_starved);

	change->starved[side] = starved > count;
	if (change->starved[side])
		count += starved;
	if (count)
		change->sides[side] = sample_of(change->figure, values, count);
	free(values);
	return count;
}

bool change_measure(const struct comparer *c, struct change *change, const json_t *olds, const json_t *news)
{
	bool in_old = take_rows(change, OLD, olds);
	bool asked_for = json_object_get(c->criteria->figures, change->figure->name);

	if (!in_old && !(asked_for && figure_is_always_in(change->figure, change->row)))
		return false;
	if (in_old && take_rows(change, NEW, news)) {
		change->difference = difference_between(&change->sides[OLD], &change->sides[NEW]);
		return true;
	}
	struct label lack = *change->host ? label_of(", %s is not", change->host)
					  : label_of(" has no %s", change->figure->title);

	comparer_not_judged(c, "absent", OLD, change->row,
			    sentence("%s%s in %.300s", row_name(change->row, NAME_WHOLE).text, lack.text,
				     source_name(c->sources, in_old ? NEW : OLD)));
	return false;
}

void change_add(struct comparer *c, const struct change *change)
{
	if (c->count == c->room) {
		c->room = 2 * c->room + 16;
		c->changes = memory_or_exit(reallocarray(c->changes, c->room, sizeof *change));
	}
	c->changes[c->count++] = *change;
}

void comparer_regression(const struct comparer *c, json_t *message)
{
	append_at(c->document, "findings", json_pack("{ss so}", "kind", "regression", "message", message));
}

void comparer_not_judged(const struct comparer *c, const char *code, int side, const json_t *row,
			 json_t *message)
{
	not_judged_add(c->document, code, rerun_advice(c->results[side], row, 0).text, message);
}

/* The share of a rate that is lost, or by which a time is longer, if it moves by @margin more than it did. */
static double percent_worse(const struct change *change, double margin)
{
	if (change->figure->higher_is_better)
		return -100 * expm1(change->difference.value - margin);
	return 100 * expm1(change->difference.value + margin);
}

static bool exceeds(double percent, double limit)
{
	return percent > limit + 1e-6;
}

/* One run in five may have a tail that is ten times the usual, so one run cannot show that it grew. */
static enum change_verdict judge_single(const struct change *change, double threshold)
{
	double worse = percent_worse(change, 0);

	if (!exceeds(fabs(worse), threshold))
		return UNDER_THRESHOLD;
	if (worse < 0)
		return BETTER;
	return exceeds(worse, LARGE_LOSS_PERCENT) && !change->figure->is_tail ? WORSE : NOISE_UNKNOWN;
}

static bool could_hide_loss(const struct change *change, double threshold)
{
	struct change at_best_unchanged = *change;

	if (change->figure->is_tail)
		return exceeds(percent_worse(change, 0), threshold);
	if (change->doubt_percent)
		return exceeds(percent_worse(change, 0), fmax(change->doubt_percent, threshold));
	double margin = difference_margin(&change->difference, MISSED_LOSSES);

	if (percent_worse(change, margin) < 0)
		return false;
	if (percent_worse(change, 0) < 0)
		at_best_unchanged.difference.value = 0;
	return exceeds(percent_worse(&at_best_unchanged, margin), fmax(LARGE_LOSS_PERCENT, threshold));
}

static enum change_verdict judge_repeats(const struct change *change, double threshold, double margin)
{
	bool beyond_noise = fabs(change->difference.value) > margin;
	double worse = percent_worse(change, 0);

	if (beyond_noise && exceeds(fabs(worse), threshold))
		return worse > 0 ? WORSE : BETTER;
	if (could_hide_loss(change, threshold))
		return TOO_NOISY;
	return beyond_noise ? UNDER_THRESHOLD : WITHIN_NOISE;
}

/* Starving only makes a figure worse. So in NEW it may fake a regression, and in OLD hide one. */
static enum change_verdict judge(const struct comparer *c, const struct change *change, double margin)
{
	double threshold = change->figure->is_tail ? c->criteria->tail_threshold_percent
						   : c->criteria->threshold_percent;
	enum change_verdict verdict =
		isnan(margin) ? judge_single(change, threshold) : judge_repeats(change, threshold, margin);

	if (verdict == WORSE && change->may_drift)
		verdict = judge_single(change, threshold);
	if (change->starved[NEW] && (verdict == WORSE || verdict >= NOISE_UNKNOWN))
		return STARVED;
	if (change->starved[OLD] && verdict != WORSE)
		return STARVED;
	return verdict;
}

static struct label describe(const struct change *change)
{
	return label_of("%s%s%s: %s went from %s to %s", row_name(change->row, NAME_WHOLE).text,
			*change->host ? ", " : "", change->host, change->figure->title,
			figure_show(change->figure, change->sides[OLD].value).text,
			figure_show(change->figure, change->sides[NEW].value).text);
}

/* The side to measure again is the one that is in doubt. */
static void leave_unjudged(const struct comparer *c, const struct change *change, enum change_verdict verdict)
{
	int side = change->sides[OLD].variance > change->sides[NEW].variance ? OLD : NEW;
	size_t repeats = clamp(2 * change->sides[side].count, ENOUGH_REPEATS, MOST_REPEATS);
	const char *why = "is too noisy to rule out a large loss";

	if (verdict == STARVED) {
		side = change->starved[OLD] ? OLD : NEW;
		repeats = 0;
		why = "was starved of CPU time";
	} else if (verdict == NOISE_UNKNOWN) {
		why = "is a single run, whose noise is unknown";
	}
	not_judged_add(
		c->document, verdict_names[verdict],
		rerun_advice(c->results[side], change->row, repeats).text,
		sentence("%s, but %.300s %s", describe(change).text, source_name(c->sources, side), why));
}

static json_t *sample_to_json(const struct sample *s)
{
	return json_pack("{so sI so so}", "value", figure(s->value), "repeats", (json_int_t)s->count, "least",
			 figure(s->least), "most", figure(s->most));
}

static void record(const struct comparer *c, const struct change *change, double chance)
{
	double margin = difference_margin(&change->difference, chance);
	enum change_verdict verdict = judge(c, change, margin);

	/* There may be thousands of hosts. */
	if (*change->host && (verdict == UNDER_THRESHOLD || verdict == WITHIN_NOISE))
		return;
	json_t *entry = row_identity(change->row);

	if (*change->host)
		json_object_set_new(entry, "host", text_to_json(change->host));
	object_add(entry, "{ss so so so so ss sb}", "figure", change->figure->name, "old",
		   sample_to_json(&change->sides[OLD]), "new", sample_to_json(&change->sides[NEW]),
		   "change_percent", figure(100 * expm1(change->difference.value)), "uncertainty_percent",
		   figure(100 * expm1(margin)), "verdict", verdict_names[verdict], "judged",
		   verdict < NOISE_UNKNOWN);
	append_at(c->document, "changes", entry);
	if (verdict == WORSE)
		comparer_regression(c, json_string(describe(change).text));
	else if (verdict >= NOISE_UNKNOWN)
		leave_unjudged(c, change, verdict);
}

static double chance_among(const struct comparer *c, bool tails)
{
	double *chances = new_array(c->count, double);
	size_t known = 0;

	for (const struct change *each = c->changes; each < c->changes + c->count; each++)
		if (each->figure->is_tail == tails && !isnan(each->difference.error))
			chances[known++] = difference_chance(&each->difference);
	double chance = chance_for_each(chances, known, tails ? TAIL_FALSE_ALARMS : FALSE_ALARMS);

	free(chances);
	return chance;
}

void changes_judge(const struct comparer *c)
{
	if (!c->count)
		return;
	double chance = chance_among(c, false), tail_chance = chance_among(c, true);

	json_object_set_new(c->document, "confidence_percent", figure(100 - 100 * chance));
	for (size_t i = 0; i < c->count; i++)
		record(c, &c->changes[i], c->changes[i].figure->is_tail ? tail_chance : chance);
}
