/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the best setting of a sweep, and the cheapest within 2% of it. */
#include "report/sweep.h"

#include "config/grid.h"
#include "report/rows.h"

#include <math.h>

#define NEARLY 0.02

enum { COST_PARTS = 6 };

json_t *sweep_in_order(const json_t *setting)
{
	json_t *ordered = json_object();

	for (const char *const *key = grid_keys; *key; key++)
		json_object_set(ordered, *key, json_object_get(setting, *key));
	json_object_update_missing_new(ordered, sorted_copy(setting));
	return ordered;
}

struct label sweep_label(const json_t *setting)
{
	json_auto_t *sorted = sweep_in_order(setting);
	struct label label = { "" };

	for_each_member(key, value, sorted)
		label_join(&label, ", ", label_of("%s %s", key, value_label(value).text).text);
	return label;
}

json_t *sweep_subject(const json_t *row)
{
	json_t *subject = row_identity(row);

	for_each_member(key, value, json_object_get(row, "sweep"))
		json_object_del(json_object_get(subject, "params"), key);
	return subject;
}

/* In order of weight: CPUs, operations in flight, QPs, and what makes a QP larger or its posts later. */
static void cost_of(const json_t *row, double cost[COST_PARTS])
{
	const json_t *settings = json_object_get(row, "settings"), *swept = json_object_get(row, "sweep");

	cost[0] = number_at(settings, "threads");
	cost[1] = number_at(settings, "queues") * fmax(number_at(settings, "depth"), 1);
	cost[2] = number_at(settings, "queues");
	cost[3] = number_at(swept, "batch");
	cost[4] = number_at(swept, "inline");
	cost[5] = number_at(swept, "mtu");
}

static bool is_cheaper(const json_t *row, const json_t *other)
{
	double ours[COST_PARTS], theirs[COST_PARTS];
	size_t part = 0;

	cost_of(row, ours);
	cost_of(other, theirs);
	while (part + 1 < COST_PARTS && ours[part] == theirs[part])
		part++;
	return ours[part] < theirs[part];
}

/* Higher is better. NAN unless the setting's repeats, @rows, have a whole one. */
static double score_of(const json_t *rows, const struct figure *figure)
{
	double value = rows_find(rows, row_is_whole) ? rows_figure(rows, figure) : NAN;

	return figure->higher_is_better ? value : -value;
}

static json_t *choice_to_json(const json_t *rows, const struct figure *judged)
{
	return json_pack("{sO so}", "setting", json_object_get(json_array_get(rows, 0), "sweep"), "value",
			 figure(rows_figure(rows, judged)));
}

/* @settings has the repeats of each setting. Returns NULL if none was measured. */
static json_t *summarise(const json_t *settings)
{
	const json_t *first = json_array_get(json_array_get(settings, 0), 0), *best = NULL, *cheapest = NULL;
	const struct figure *judged = figure_named(text_is(first, "test", "lat") ? "p50" : "gbps");
	double best_score = -INFINITY;
	json_int_t starved = 0;

	for_each_json(rows, settings) {
		if (score_of(rows, judged) > best_score) {
			best = rows;
			best_score = score_of(rows, judged);
		}
	}
	if (!best)
		return NULL;
	for_each_json(rows, settings) {
		if (!(score_of(rows, judged) >= best_score - NEARLY * fabs(best_score)))
			continue;
		if (!cheapest || is_cheaper(rows_find(rows, row_is_whole), rows_find(cheapest, row_is_whole)))
			cheapest = rows;
	}
	for_each_json(rows, settings)
		starved += rows != cheapest && find_flag(rows, "starved");
	return object_add(sweep_subject(first), "{ss so so sI}", "figure", judged->name, "best",
			  choice_to_json(best, judged), "cheapest", choice_to_json(cheapest, judged),
			  "starved_settings", starved);
}

/* Datagrams are cut to their MTU, so a size may have only one setting, and nothing to choose from. */
json_t *sweeps_summarise(const json_t *result)
{
	json_auto_t *groups = rows_group(result), *subjects = json_object();
	json_t *sweeps = json_array();

	for_each_member(key, rows, groups) {
		if (!json_is_object(json_object_get(json_array_get(rows, 0), "sweep")))
			continue;
		json_auto_t *subject = sweep_subject(json_array_get(rows, 0));

		append_at(subjects, row_name(subject, NAME_WHOLE).text, json_incref(rows));
	}
	for_each_member(name, settings, subjects)
		if (json_array_size(settings) > 1)
			json_array_append_new(sweeps, summarise(settings));
	return sweeps;
}

static struct label choice_label(const json_t *entry, const char *key)
{
	const json_t *choice = json_object_get(entry, key);

	return label_of("%s (%s)", sweep_label(json_object_get(choice, "setting")).text,
			figure_show(figure_named(text_at(entry, "figure")), number_at(choice, "value")).text);
}

struct label sweep_verdict(const json_t *entry)
{
	struct label label = label_of("%s: the cheapest setting within %.0f%% of the best is %s.",
				      row_name(entry, WITHOUT_TEST).text, 100 * NEARLY,
				      choice_label(entry, "cheapest").text);

	if (!json_equal(json_object_get(entry, "best"), json_object_get(entry, "cheapest")))
		label_add(&label, " The best is %s.", choice_label(entry, "best").text);
	if (number_at(entry, "starved_settings"))
		label_add(&label, " Starved, and so perhaps better than they seem: %.0f of the others.",
			  number_at(entry, "starved_settings"));
	return label;
}
