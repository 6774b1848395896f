/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns perftest's facts and figures into rows like ours, and reads its --out_json files. */
#include "report/read/perftest.h"

#include "report/read/check.h"
#include "report/rows.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

enum { USUAL_DEPTH = 128 };
#define GBPS_PER_MIBS (MIB * 8 / 1e9)

json_t *perftest_value(const char *text)
{
	char *rest;
	double number = strtod(text, &rest);

	if (!isdigit((unsigned char)*text) || *rest || !(number < 0x1p53))
		return *text ? text_to_json(text) : json_string("");
	return number == floor(number) ? json_integer((json_int_t)number) : json_real(number);
}

const char *perftest_next_line(const char *text, char *line, size_t room)
{
	size_t length = strcspn(text, "\r\n");

	*(char *)mempcpy(line, text, MIN(length, room - 1)) = '\0';
	text += length + (text[length] == '\r');
	return text + (*text == '\n');
}

/* NULL for a table that was cut from under its banner. */
static const char *op_of(const char *title)
{
	static const char *const ops[][2] = {
		{ "Send_imm", "send-imm" }, { "Write_imm", "write-imm" },     { "Send", "send" },
		{ "Write", "write" },	    { "FETCH_AND_ADD", "fetch-add" }, { "CMP_AND_SWAP", "cmp-swap" },
		{ "Read", "read" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
		if (strstr(title, ops[i][0]))
			return ops[i][1];
	return NULL;
}

static void set_number(json_t *to, const char *key, const json_t *from, const char *their_key, double above)
{
	if (number_at(from, their_key) > above && number_at(from, their_key) < 0x1p53)
		json_object_set_new(to, key, json_integer((json_int_t)number_at(from, their_key)));
}

/* A param is set if perftest's text at that key has the word. */
static const struct {
	const char *param, *key, *word;
} flags[] = {
	{ "bidir", "test", "Bidirectional" }, { "multicast", "test", "Multicast" },
	{ "srq", "Using_SRQ", "ON" },	      { "cm", "rdma_cm_QPs", "ON" },
	{ "dual_port", "Dual_port", "ON" },
};

/* Only what departs from perftest's defaults, so that its usual run matches our usual run. */
static json_t *params_of(const json_t *info, const json_t *values, bool bandwidth)
{
	struct label type = label_at(info, "Connection_type");
	double depth = number_at(info, "TX_depth");
	json_t *params = json_object();

	for (char *at = type.text; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	if (*type.text && strcmp(type.text, "rc") != 0)
		json_object_set_new(params, "qp_type", json_string(type.text));
	/* A run of fewer messages than the depth lowers it. */
	if (bandwidth && depth != USUAL_DEPTH &&
	    depth * fmax(number_at(info, "Number_of_qps"), 1) != number_at(values, "n_iterations"))
		set_number(params, "depth", info, "TX_depth", 0);
	set_number(params, "queues", info, "Number_of_qps", 1);
	set_number(params, "batch", info, "Post_List", 1);
	set_number(params, "tclass", info, "TOS", 0);
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		if (strstr(value_label(json_object_get(info, flags[i].key)).text, flags[i].word))
			json_object_set_new(params, flags[i].param, json_true());
	if (json_object_get(info, "Test with events"))
		json_object_set_new(params, "events", json_true());
	return params;
}

static json_t *settings_of(const json_t *info)
{
	static const char *const keys[][2] = {
		{ "depth", "TX_depth" },
		{ "recv_depth", "RX_depth" },
		{ "mtu", "Mtu" },
		{ "signal_every", "CQ_Moderation" },
		{ "reads", "Outstand_reads" },
		{ "inline", "Max_inline_data" },
	};
	json_t *settings = json_object();

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		set_number(settings, keys[i][0], info, keys[i][1], 0);
	return settings;
}

/*
 * The file does not say whether a bandwidth is in MiB/s or Gb/s, and a server's table may say it wrongly.
 * The two are 119 times apart, so the message rate tells.
 */
static const char *fill_bandwidth(json_t *row, const json_t *values)
{
	double average = number_at(values, "BW_average"), mpps = number_at(values, "MsgRate");
	double by_rate = mpps * number_at(values, "MsgSize") * 8 / 1e3, peak = number_at(values, "BW_peak");
	bool in_gbps = by_rate && average ? by_rate / average > sqrt(GBPS_PER_MIBS)
					  : text_is(values, "unit", "Gb/sec");
	double unit = in_gbps ? 1 : GBPS_PER_MIBS;

	if (average && !by_rate && !*text_at(values, "unit"))
		return "its bandwidth has no unit, and its message rate is too low to tell which it is";
	/* Of the two columns, the one with more digits. */
	json_object_set_new(row, "gbps",
			    figure(average < 10 && mpps * 1e4 > average ? by_rate : average * unit));
	json_object_set_new(row, "peak_gbps", peak ? figure(peak * unit) : json_null());
	json_object_set_new(row, "mpps", figure(mpps));
	return NULL;
}

static void fill_latency(json_t *row, const json_t *values, const char *op)
{
	static const char *const keys[][2] = {
		{ "min", "t_min" },	    { "p50", "t_typical" },
		{ "p99", "percentile_99" }, { "p99_9", "percentile_99.9" },
		{ "max", "t_max" },	    { "mean", "t_avg" },
		{ "stdev", "t_stdev" },
	};
	json_t *latency = json_object();

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (json_is_number(json_object_get(values, keys[i][1])))
			json_object_set_new(latency, keys[i][0],
					    figure(1000 * number_at(values, keys[i][1])));
	json_object_set_new(row, "latency_ns", latency);
	if (op)
		json_object_set_new(row, "basis",
				    json_string(strstr(op, "send") || strstr(op, "write") ? "half_round_trip"
											  : "round_trip"));
}

static const char *check_values(const json_t *values)
{
	/* A long stall overflows perftest's deviation, which it then prints as -nan. */
	for_each_member(key, value, values)
		if (strcmp(key, "unit") != 0 &&
		    !(strcmp(key, "t_stdev") == 0 && strstr(json_string_value(value) ?: "", "nan")) &&
		    !(json_is_number(value) && json_number_value(value) >= 0 &&
		      json_number_value(value) < 0x1p53))
			return "one of its figures is not a number";
	if (!json_object_size(values))
		return "it has no figures";
	if (!json_object_get(values, "MsgSize"))
		return "it has no message size, which perftest's --output leaves out";
	if (!json_object_get(values, "t_avg") &&
	    !(json_object_get(values, "BW_average") && json_object_get(values, "MsgRate")))
		return "it has neither a bandwidth nor a latency";
	return NULL;
}

static void add_end(json_t *result, const json_t *info)
{
	json_t *end = json_pack("{ss ss}", "host", "", "transport", "verbs");

	if (*text_at(info, "Device"))
		json_object_set_new(end, "device", text_to_json(text_at(info, "Device")));
	set_number(end, "mtu", info, "Mtu", 0);
	set_number(end, "gid_index", info, "GID_index", 0);
	append_at(result, "ends", end);
}

const char *perftest_add_row(json_t *result, const json_t *info, const json_t *values)
{
	const char *op = op_of(text_at(info, "test")), *why = check_values(values);
	bool bandwidth = !json_object_get(values, "t_avg");

	if (why)
		return why;
	json_t *row = row_new(bandwidth ? "bw" : "lat", params_of(info, values, bandwidth), 0);

	append_at(result, "results", row);
	object_add(row, "{ss*}", "op", op);
	set_number(row, "size_bytes", values, "MsgSize", -1);
	set_number(row, "operations", values, "n_iterations", 0);
	json_object_set_new(row, "settings", settings_of(info));
	if (!count_at(result, "ends"))
		add_end(result, info);
	if (bandwidth)
		return fill_bandwidth(row, values);
	fill_latency(row, values, op);
	return NULL;
}

json_t *perftest_finish(json_t *result, const struct error *err)
{
	json_auto_t *groups = rows_group(result);

	for_each_member(key, rows, groups)
		for_each_json(row, rows)
			json_object_set_new(row, "repeat", json_integer((json_int_t)index_of(row)));
	if (!error_held(err))
		return result;
	json_decref(result);
	return NULL;
}

json_t *perftest_read_json(const char *name, const json_t *file, struct error *err)
{
	const json_t *all = json_object_get(file, "all_results"), *failure = json_object_get(file, "error");
	const json_t *last = json_object_get(file, "results");
	/* Our compatible commands add every row of a sweep, and why a run failed. */
	size_t count = json_array_size(all) ?: !json_is_object(failure) || json_object_size(last);
	json_t *result = result_of_rows("perftest");
	struct error cause;

	for (size_t i = 0; i < count && !error_held(err); i++) {
		const char *why = perftest_add_row(result, json_object_get(file, "test_info"),
						   json_array_get(all, i) ?: last);

		if (why && json_array_size(all))
			error_set(err, "usage", NULL, "%.300s: .all_results[%zu]: %s", name, i, why);
		else if (why)
			error_set(err, "usage", NULL, "%.300s: .results: %s", name, why);
	}
	if (json_is_object(failure)) {
		error_from_json(&cause, failure);
		json_object_set_new(result, "error", error_to_json(&cause));
	}
	return perftest_finish(result, err);
}

/* The file has an item on each line, and objects two deep. Returns the depth after @line, or -1. */
static int take_loose_line(json_t *file, json_t **section, char *line, int depth)
{
	char *value = line, *key = text_strip(strsep(&value, ":"), "\",");

	if (!value && strcmp(key, "{") == 0 && !depth)
		return 1;
	if (!value && strcmp(key, "}") == 0)
		return depth - 1;
	if (!value)
		return *key ? -1 : depth;
	value = text_strip(value, "\",");
	if (strcmp(value, "{") != 0)
		return depth == 2 && !json_object_set_new(*section, key, perftest_value(value)) ? 2 : -1;
	if (depth != 1 || json_object_get(file, key) || json_object_set_new(file, key, json_object()))
		return -1;
	*section = json_object_get(file, key);
	return 2;
}

json_t *perftest_read_loose(const char *name, const char *text, struct error *err)
{
	json_auto_t *file = json_object();
	json_t *section = NULL;
	size_t number = 0;
	char line[1024];
	int depth = 0;

	for (; *text && depth >= 0; number++) {
		text = perftest_next_line(text, line, sizeof line);
		depth = take_loose_line(file, &section, line, depth);
	}
	if (!depth)
		return perftest_read_json(name, file, err);
	error_set(err, "usage", NULL, "%.300s: line %zu: %s", name, number,
		  *text ? "this is no line of perftest's --out_json file" : "the file is cut short");
	return NULL;
}
