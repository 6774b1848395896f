/* SPDX-License-Identifier: BSD-2-Clause */
/* Results as gauges in base units. The collector refuses time stamps, and any series that comes twice. */
#include "report/prometheus.h"

#include "model/result.h"
#include "model/text.h"
#include "report/links.h"
#include "report/rows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Labels as they are written. A value is cut at 255 bytes, so that all fit. */
struct labels {
	char text[6144];
};

static struct labels with(struct labels labels, const char *name, const char *value)
{
	char copy[256];

	if (!*TEXT_COPY(copy, value))
		return labels;
	text_append(labels.text, sizeof labels.text, "%s%s=\"", *labels.text ? "," : "", name);
	char *end = strchr(labels.text, '\0');

	for (const char *at = copy; *at && end < labels.text + sizeof labels.text - 4; *end++ = *at++)
		if (*at == '"' || *at == '\\')
			*end++ = '\\';
	*end = '\0';
	text_append(labels.text, sizeof labels.text, "\"");
	return labels;
}

/* @metrics has an object for each name, with its help and its values by their labels. */
static void set(json_t *metrics, const char *name, const char *help, const struct labels *labels,
		double value)
{
	if (isnan(value))
		return;
	if (!json_object_get(metrics, name))
		json_object_set_new(metrics, name, json_pack("{ss s{}}", "help", help, "values"));
	json_object_set_new(json_object_get(json_object_get(metrics, name), "values"), labels->text,
			    json_real(value));
}

static void set_figure(json_t *metrics, const char *prefix, const struct figure *figure, struct labels labels,
		       double value)
{
	static const double scales[] = {
		[MEASURE_GBPS] = 1e9 / 8, [MEASURE_MPPS] = 1e6, [MEASURE_NS] = 1e-9,
		[MEASURE_RATE] = 1,	  [MEASURE_COUNT] = 1,	[MEASURE_RATIO] = 1
	};
	char name[96], help[96];

	snprintf(name, sizeof name, "%s%s", prefix, figure->metric);
	snprintf(help, sizeof help, "The %s %s.", figure->in_latency ? "latency" : figure->name,
		 *prefix ? "of a host's median link" : "of a row, over its repeats");
	if (figure->in_latency)
		labels = with(labels, "statistic", figure->name);
	set(metrics, name, help, &labels, value * scales[figure->measure]);
}

static struct labels with_end(struct labels labels, const json_t *end)
{
	return with(with(labels, "host", text_at(end, "host")), "device", text_at(end, "device"));
}

/* A cluster has no near end and no far one. */
static struct labels with_ends(struct labels labels, const json_t *result)
{
	const json_t *ends = json_object_get(result, "ends"), *far = json_array_get(ends, END_FAR);

	if (json_object_get(json_array_get(ends, END_NEAR), "rail"))
		return labels;
	labels = with_end(labels, json_array_get(ends, END_NEAR));
	return with(with(labels, "peer_host", text_at(far, "host")), "peer_device", text_at(far, "device"));
}

/* A series for each link would be millions. */
static void add_hosts(json_t *metrics, const json_t *result, const json_t *row, const struct labels *labels)
{
	double *medians = links_figure(row) ? links_medians(row) : NULL;

	for (size_t i = 0; medians && i < 2 * links_places(row); i++)
		set_figure(metrics, "host_", links_figure(row),
			   with(with_end(*labels, links_end(result, row, i / 2)), "direction",
				i % 2 ? "receiving" : "sending"),
			   medians[i]);
	free(medians);
}

static void add_rows(json_t *metrics, const json_t *result, const json_t *rows)
{
	static const char *const keys[] = { "test", "op", "step", "size_bytes", "params" };
	const json_t *first = json_array_get(rows, 0);
	struct labels labels = { "" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		labels = with(labels, keys[i], value_label(json_object_get(first, keys[i])).text);
	add_hosts(metrics, result, first, &labels);
	labels = with_ends(labels, result);
	for_each_figure(each)
		set_figure(metrics, "", each, labels, rows_figure(rows, each));
}

static void add_findings(json_t *metrics, const json_t *result, const struct labels *run)
{
	json_t *findings = json_object_get(result, "findings"), *each;
	size_t i;

	set(metrics, "findings", "How many bad verdicts the run came to.", run,
	    (double)json_array_size(findings));
	json_array_foreach(findings, i, each) {
		struct labels labels = with(*run, "kind", text_at(each, "kind"));
		struct label hosts = list_label(json_object_get(each, "hosts"), ",");

		labels = with(labels, "hosts", hosts.text);
		set(metrics, "finding_info", "A bad verdict, and the hosts that it names.", &labels, 1);
	}
	json_array_foreach(json_object_get(result, "expectations"), i, each) {
		struct labels labels = with(*run, "threshold", text_at(each, "threshold"));

		set(metrics, "expectation_met", "1 if a threshold of --expect was met.", &labels,
		    json_is_true(json_object_get(each, "met")));
	}
}

static void add_result(json_t *metrics, const json_t *result)
{
	struct labels run =
		with_ends(with((struct labels){ "" }, "command", text_at(result, "command")), result);
	json_t *groups = rows_group(result), *rows;
	const json_t *rdma =
		json_object_get(json_array_get(json_object_get(result, "ends"), END_NEAR), "rdma");
	struct tm started = { 0 };
	const char *key;

	set(metrics, "success", "1 if the run ended without an error.", &run,
	    !json_is_object(json_object_get(result, "error")));
	set(metrics, "rdma", "1 on RDMA hardware, and 0 on shared memory or TCP.", &run,
	    json_is_boolean(rdma) ? json_is_true(rdma) : NAN);
	if (strptime(text_at(result, "started"), "%FT%TZ", &started))
		set(metrics, "start_time_seconds", "When the run started, since 1970.", &run,
		    (double)timegm(&started));
	add_findings(metrics, result, &run);
	json_object_foreach(groups, key, rows)
		if (!row_is_retest(json_array_get(rows, 0)))
			add_rows(metrics, result, rows);
	json_decref(groups);
}

void prometheus_print(FILE *out, const json_t *results)
{
	json_t *metrics = json_object(), *each, *value;
	const char *name, *labels;
	size_t i;

	json_array_foreach(results, i, each)
		add_result(metrics, each);
	json_object_foreach(metrics, name, each) {
		fprintf(out, "# HELP rdmameter_%s %s\n# TYPE rdmameter_%s gauge\n", name,
			text_at(each, "help"), name);
		json_object_foreach(json_object_get(each, "values"), labels, value)
			fprintf(out, "rdmameter_%s{%s} %.12g\n", name, labels, json_real_value(value));
	}
	json_decref(metrics);
}
