/* SPDX-License-Identifier: BSD-2-Clause */
/* The format --prometheus: gauges in base units. The collector refuses time stamps and repeated series. */
#include "report/adapters.h"
#include "report/cluster_notes.h"
#include "report/escape.h"
#include "report/format.h"
#include "report/links.h"
#include "report/outcome.h"
#include "report/rerun.h"
#include "report/rows.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

/* Labels as they are written. A value is cut at 255 bytes, so that all fit. */
struct labels {
	char text[8192];
};

static struct labels with(struct labels labels, const char *name, const char *value)
{
	static const struct escapes escapes = { { ['"'] = "\\\"", ['\\'] = "\\\\" } };
	char escaped[512];

	if (*escape(escaped, sizeof escaped, label_of("%.255s", value).text, &escapes))
		text_append(labels.text, sizeof labels.text, "%s%s=\"%s\"", *labels.text ? "," : "", name,
			    escaped);
	return labels;
}

/* @metrics has an object for each name, with its help and its values by their labels. */
static void set(json_t *metrics, const char *name, const char *help, const struct labels *labels,
		double value)
{
	if (isnan(value))
		return;
	json_t *metric = object_add(member_at(metrics, name, json_object), "{ss}", "help", help);

	json_object_set_new(member_at(metric, "values", json_object), labels->text, json_real(value));
}

static void set_figure(json_t *metrics, const char *prefix, const struct figure *figure, struct labels labels,
		       double value)
{
	const char *whose = strcmp(prefix, "host_") == 0 ? "a host's median link" : "one adapter in a row";
	struct label help = label_of("The %s of %s.", figure->in_latency ? "latency" : figure->name,
				     *prefix ? whose : "a row, over its repeats");

	if (figure->in_latency)
		labels = with(labels, "statistic", figure->name);
	set(metrics, label_of("%s%s", prefix, figure->metric).text, help.text, &labels,
	    value * figure_units[figure->measure].in_base_units);
}

static struct labels with_end(struct labels labels, const json_t *end)
{
	return with(with(labels, "host", text_at(end, "host")), "device", text_at(end, "device"));
}

/* A cluster is known by the first and the last of its hosts' names, whatever the order of its ranks. */
static struct labels with_cluster(struct labels labels, const json_t *ends)
{
	const char *first = text_at(json_array_get(ends, 0), "host"), *last = first;

	for_each_json(end, ends) {
		const char *host = text_at(end, "host");

		if (strverscmp(host, first) < 0)
			first = host;
		if (strverscmp(host, last) > 0)
			last = host;
	}
	return with(labels, "cluster", label_of("%.120s..%.120s", first, last).text);
}

/* Every series has these, so that those of two runs differ unless one repeats the other. */
static struct labels run_labels(const json_t *result)
{
	const json_t *ends = json_object_get(result, "ends"), *far = json_array_get(ends, END_FAR);
	struct labels labels = with((struct labels){ "" }, "command", text_at(result, "command"));

	labels = with(labels, "arguments", rerun_arguments(result).text);
	if (result_is_cluster(result))
		return with_cluster(labels, ends);
	labels = with_end(labels, json_array_get(ends, END_NEAR));
	return with(with(labels, "peer_host", text_at(far, "host")), "peer_device", text_at(far, "device"));
}

/* A series for each link would be millions. */
static void add_hosts(json_t *metrics, const json_t *result, const json_t *row, const struct labels *labels)
{
	double *medians = links_figure(row) && result_is_cluster(result) ? links_medians(row) : NULL;

	for (size_t i = 0; medians && i < 2 * links_places(row); i++)
		set_figure(metrics, "host_", links_figure(row),
			   with(with_end(*labels, links_end(result, row, i / 2)), "direction",
				links_direction(i)),
			   medians[i]);
	free(medians);
}

static void add_matrix(json_t *metrics, const json_t *row, const struct labels *labels)
{
	if (!links_figure(row))
		return;
	set(metrics, "uncovered_links", "How many links the pattern left out.", labels,
	    number_at(row, "uncovered"));
	set(metrics, "oversubscription_ratio", "How many times slower links were together than alone.",
	    labels, number_at(json_object_get(row, "oversubscription"), "ratio") ?: NAN);
}

static struct labels with_adapter(struct labels labels, const json_t *entry)
{
	return with(with(labels, "adapter", text_at(entry, "device")), "peer_adapter",
		    text_at(entry, "peer_device"));
}

/* They have names of their own, so that a sum over a row's series counts nothing twice. */
static void add_adapters(json_t *metrics, const json_t *rows, const struct labels *labels)
{
	json_auto_t *by_pair = json_object();

	for_each_json(row, rows) {
		json_auto_t *parts = adapter_rows(row);

		for_each_json(part, parts)
			append_at(by_pair, with_adapter((struct labels){ "" }, part).text, json_incref(part));
	}
	for_each_member(pair, repeats, by_pair) {
		struct labels own = with_adapter(*labels, json_array_get(repeats, 0));

		set(metrics, "adapter_starved",
		    "1 if its threads lost enough CPU time to change its figures.", &own,
		    find_flag(repeats, "starved") != NULL);
		for_each_figure(each)
			set_figure(metrics, "adapter_", each, own, rows_figure(repeats, each));
	}
}

static void add_rows(json_t *metrics, const json_t *result, const json_t *rows, struct labels labels)
{
	static const char *const keys[] = { "test", "op", "step", "size_bytes", "params" };
	const json_t *first = json_array_get(rows, 0);

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		labels = with(labels, keys[i], value_label(json_object_get(first, keys[i])).text);
	add_hosts(metrics, result, first, &labels);
	add_adapters(metrics, rows, &labels);
	add_matrix(metrics, first, &labels);
	set(metrics, "starved", "1 if a thread of the row lost enough CPU time to change its figures.",
	    &labels, find_flag(rows, "starved") != NULL);
	set(metrics, "cut_short", "1 if the row ended early.", &labels, find_flag(rows, "cut_short") != NULL);
	for_each_figure(each)
		set_figure(metrics, "", each, labels, rows_figure(rows, each));
}

static void add_counters(json_t *metrics, struct labels labels, const json_t *rises)
{
	json_auto_t *counters = sorted_copy(rises);

	for_each_member(name, rise, counters) {
		struct labels all = with(labels, "counter", name);
		const json_t *values = value_at(metrics, "port_counter_increase.values");

		set(metrics, "port_counter_increase", "How much a port's counter rose during the run.", &all,
		    fmin(number_at(values, all.text) + json_number_value(rise), 1e19));
	}
}

static void add_row_counters(json_t *sums, const json_t *row, const struct labels *run)
{
	struct labels near = with(*run, "end", "near"), far = with(*run, "end", "far");

	for_each_at(entry, row, "adapters") {
		add_counters(sums, with(near, "adapter", text_at(entry, "device")),
			     json_object_get(entry, "counters"));
		add_counters(sums, with(far, "adapter", text_at(entry, "peer_device")),
			     json_object_get(entry, "peer_counters"));
	}
	if (count_at(row, "adapters"))
		return;
	add_counters(sums, near, json_object_get(item_at(row, "ends", END_NEAR), "counters"));
	add_counters(sums, far, json_object_get(item_at(row, "ends", END_FAR), "counters"));
}

/* A cluster's ends have their sums. Elsewhere each row has its own, which are summed apart from other files'.
 */
static void add_all_counters(json_t *metrics, const json_t *result, const struct labels *run)
{
	json_auto_t *sums = json_object();

	if (result_is_cluster(result)) {
		for_each_at(each, result, "ends")
			add_counters(sums,
				     with(with_end(*run, each), "rail",
					  value_label(json_object_get(each, "rail")).text),
				     json_object_get(each, "counters"));
	} else {
		for_each_row(each, result)
			add_row_counters(sums, each, run);
	}
	json_object_update_recursive(metrics, sums);
}

static void add_findings(json_t *metrics, const json_t *result, const struct labels *run)
{
	json_t *findings = json_object_get(result, "findings");

	set(metrics, "findings", "How many bad verdicts the run came to.", run,
	    (double)json_array_size(findings));
	set(metrics, "not_judged", "How many things the run could not judge.", run,
	    (double)count_at(result, "not_judged"));
	for_each_json(each, findings) {
		struct labels labels = with(*run, "kind", text_at(each, "kind"));
		struct label hosts = list_label(json_object_get(each, "hosts"), ",");

		if (finding_is_of_many(each))
			hosts = finding_host_list(each);
		labels = with(labels, "hosts", hosts.text);
		labels = with(labels, "rail", value_label(json_object_get(each, "rail")).text);
		labels = with(labels, "adapters", list_label(json_object_get(each, "devices"), ",").text);
		set(metrics, "finding_info", "A bad verdict, and the hosts that it names.", &labels, 1);
	}
	for_each_at(each, result, "expectations") {
		struct labels labels = with(*run, "threshold", text_at(each, "threshold"));

		set(metrics, "expectation_met", "1 if a threshold of --expect was met.", &labels,
		    flag_at(each, "met"));
	}
}

static void add_result(json_t *metrics, const json_t *result)
{
	struct labels run = run_labels(result);
	json_auto_t *groups = rows_group(result);
	const json_t *rdma = json_object_get(item_at(result, "ends", END_NEAR), "rdma");
	struct tm started = { 0 };

	set(metrics, "success", "1 if the run finished without an error.", &run,
	    !*result_unfinished(result).text);
	set(metrics, "rdma", "1 on RDMA hardware, and 0 on shared memory or TCP.", &run,
	    json_is_boolean(rdma) ? json_is_true(rdma) : NAN);
	if (strptime(text_at(result, "started"), "%FT%TZ", &started))
		set(metrics, "start_time_seconds", "When the run started, since 1970.", &run,
		    (double)timegm(&started));
	add_findings(metrics, result, &run);
	add_all_counters(metrics, result, &run);
	for_each_member(key, rows, groups)
		if (!row_is_retest(json_array_get(rows, 0)))
			add_rows(metrics, result, rows, run);
}

/* Where two results give the same series, the later one's stands. */
static int print_report(FILE *out, const struct saved_runs *runs)
{
	json_auto_t *metrics = json_object();

	for_each_json(each, runs->sources.results)
		add_result(metrics, each);
	for_each_member(name, each, metrics) {
		fprintf(out, "# HELP rdmameter_%s %s\n# TYPE rdmameter_%s gauge\n", name,
			text_at(each, "help"), name);
		for_each_member(labels, value, json_object_get(each, "values"))
			fprintf(out, "rdmameter_%s{%s} %.12g\n", name, labels, json_real_value(value));
	}
	return 0;
}

const struct format prometheus_format = { "prometheus", "Print gauges for node_exporter's textfile collector",
					  .report = print_report };
