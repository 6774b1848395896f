/* SPDX-License-Identifier: BSD-2-Clause */
/* Judges the change of each figure: good, a regression, or neither. */
#include "report/comparer.h"
#include "report/outcome.h"
#include "report/rerun.h"
#include "report/rows.h"
#include "result/result.h"
#include "util/text.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

/* Each is for both sides. A tail's wide threshold keeps off most of its false alarms. */
#define FALSE_ALARMS 0.02
#define TAIL_FALSE_ALARMS 0.10
#define MISSED_LOSSES 0.05

enum { ENOUGH_REPEATS = 5, MOST_REPEATS = 1000 };

enum verdict { WORSE, BETTER, UNDER_THRESHOLD, WITHIN_NOISE, NOISE_UNKNOWN, TOO_NOISY, STARVED };

static const char *const verdict_names[] = { "worse",	      "better",	   "under_threshold", "within_noise",
					     "noise_unknown", "too_noisy", "starved" };

static size_t collect(double *values, const json_t *rows, const struct figure *figure, bool starved)
{
	size_t count = 0, i;
	json_t *row;

	json_array_foreach(rows, i, row)
		if (row_is_whole(row) && flag_at(row, "starved") == starved && !isnan(figure_in(figure, row)))
			values[count++] = figure_in(figure, row);
	return count;
}

/* Starved repeats are left out, unless they are the most. */
bool change_take_rows(struct comparer *c, struct change *change, int side, const json_t *rows)
{
	double *values = calloc(json_array_size(rows) + 1, sizeof *values);

	c->out_of_memory |= !values;
	if (!values)
		return false;
	size_t count = collect(values, rows, change->figure, false);
	size_t starved = collect(values + count, rows, change->figure, true);

	change->starved[side] = starved > count;
	if (change->starved[side])
		count += starved;
	if (count)
		change->sides[side] = sample_of(change->figure, values, count);
	free(values);
	return count;
}

void change_add(struct comparer *c, const struct change *change)
{
	if (c->count == c->room) {
		struct change *more = reallocarray(c->changes, 2 * c->room + 16, sizeof *more);

		c->out_of_memory |= !more;
		if (!more)
			return;
		c->changes = more;
		c->room = 2 * c->room + 16;
	}
	c->changes[c->count++] = *change;
}

void comparer_regression(const struct comparer *c, const char *format, ...)
{
	char message[2100];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof message, format, arguments);
	va_end(arguments);
	json_array_append_new(json_object_get(c->document, "findings"),
			      json_pack("{ss so}", "kind", "regression", "message", text_to_json(message)));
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
static enum verdict judge_single(const struct change *change, double threshold)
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

static enum verdict judge_repeats(const struct change *change, double threshold, double margin)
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
static enum verdict judge(const struct comparer *c, const struct change *change, double margin)
{
	double threshold = change->figure->is_tail ? c->criteria->tail_threshold_percent
						   : c->criteria->threshold_percent;
	enum verdict verdict =
		isnan(margin) ? judge_single(change, threshold) : judge_repeats(change, threshold, margin);

	if (change->starved[NEW] && (verdict == WORSE || verdict >= NOISE_UNKNOWN))
		return STARVED;
	if (change->starved[OLD] && verdict != WORSE)
		return STARVED;
	return verdict;
}

static struct label describe(const struct change *change)
{
	struct label said = row_name(change->row, NAME_WHOLE);

	text_append(said.text, sizeof said.text, "%s%s: %s went from %s to %s", *change->host ? ", " : "",
		    change->host, change->figure->title,
		    figure_show(change->figure, change->sides[OLD].value).text,
		    figure_show(change->figure, change->sides[NEW].value).text);
	return said;
}

/* The side to measure again is the one that is in doubt. */
static void leave_unjudged(const struct comparer *c, const struct change *change, enum verdict verdict)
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
	not_judged_add(c->document, verdict_names[verdict],
		       rerun_advice(c->results[side], change->row, repeats).text, "%s, but %.300s %s",
		       describe(change).text, source_name(c->sources, side), why);
}

static json_t *sample_to_json(const struct sample *s)
{
	return json_pack("{so sI so so}", "value", figure(s->value), "repeats", (json_int_t)s->count, "least",
			 figure(s->least), "most", figure(s->most));
}

static void record(const struct comparer *c, const struct change *change, double chance)
{
	double margin = difference_margin(&change->difference, chance);
	enum verdict verdict = judge(c, change, margin);

	/* There may be thousands of hosts. */
	if (*change->host && (verdict == UNDER_THRESHOLD || verdict == WITHIN_NOISE))
		return;
	json_t *entry = row_identity(change->row);

	if (*change->host)
		json_object_set_new(entry, "host", text_to_json(change->host));
	json_object_update_new(entry, json_pack("{ss so so so so ss sb}", "figure", change->figure->name,
						"old", sample_to_json(&change->sides[OLD]), "new",
						sample_to_json(&change->sides[NEW]), "change_percent",
						figure(100 * expm1(change->difference.value)),
						"uncertainty_percent", figure(100 * expm1(margin)), "verdict",
						verdict_names[verdict], "judged", verdict < NOISE_UNKNOWN));
	json_array_append_new(json_object_get(c->document, "changes"), entry);
	if (verdict == WORSE)
		comparer_regression(c, "%s", describe(change).text);
	else if (verdict >= NOISE_UNKNOWN)
		leave_unjudged(c, change, verdict);
}

static double chance_among(const struct comparer *c, bool tails, double *chances)
{
	size_t known = 0;

	for (const struct change *each = c->changes; each < c->changes + c->count; each++)
		if (each->figure->is_tail == tails && !isnan(each->difference.error))
			chances[known++] = difference_chance(&each->difference);
	return chance_for_each(chances, known, tails ? TAIL_FALSE_ALARMS : FALSE_ALARMS);
}

void changes_judge(struct comparer *c)
{
	double *chances = calloc(c->count + 1, sizeof *chances);

	c->out_of_memory |= !chances;
	if (!chances || !c->count) {
		free(chances);
		return;
	}
	double chance = chance_among(c, false, chances), tail_chance = chance_among(c, true, chances);

	json_object_set_new(c->document, "confidence_percent", figure(100 - 100 * chance));
	for (size_t i = 0; i < c->count; i++)
		record(c, &c->changes[i], c->changes[i].figure->is_tail ? tail_chance : chance);
	free(chances);
}
