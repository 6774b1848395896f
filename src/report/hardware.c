/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the adapters that a result's faults are about, and shows them and the host's map. */
#include "report/hardware.h"

#include "report/outcome.h"

#include <ctype.h>

/* Adds a copy of @facts, with its host and the number of its @end. */
static void add_adapter(json_t *adapters, const json_t *facts, const char *host, size_t end)
{
	if (*text_at(facts, "pci") || *text_at(facts, "board_id"))
		json_array_append_new(adapters, object_add(json_copy((json_t *)facts), "{ss sI}", "host",
							   host, "end", (json_int_t)end));
}

/* The doctor also describes the ports that no test could open. */
static json_t *list_adapters(const json_t *result)
{
	json_t *adapters = json_array();

	if (text_is(result, "command", "doctor")) {
		for_each_row(row, result)
			add_adapter(adapters, row, json_string_value(item_at(row, "hosts", 0)) ?: "",
				    (size_t)integer_at(row, "end"));
		return adapters;
	}
	for_each_at(end, result, "ends") {
		for_each_at(rail, end, "adapters")
			add_adapter(adapters, rail, text_at(end, "host"), index_of(end));
		if (!count_at(end, "adapters"))
			add_adapter(adapters, end, text_at(end, "host"), index_of(end));
	}
	return adapters;
}

/* As a whole word, since mlx5_1 is not mlx5_10. */
static bool names_adapter(const json_t *problem, const json_t *adapter)
{
	const char *name = text_at(adapter, *text_at(adapter, "adapter") ? "adapter" : "device");
	const char *at = text_at(problem, "message");

	for_each_at(device, problem, "devices")
		if (json_equal(device, json_object_get(adapter, "device")))
			return true;
	while (*name && (at = strstr(at, name))) {
		at += strlen(name);
		if (!isalnum((unsigned char)*at) && *at != '_')
			return true;
	}
	return false;
}

static bool is_on_host(const json_t *problem, const json_t *adapter)
{
	for_each_at(host, problem, "hosts")
		if (json_equal(host, json_object_get(adapter, "host")))
			return true;
	return !count_at(problem, "hosts");
}

/*
 * A finding may list its adapters, even ones that were never opened. A test's problem that names no adapter
 * is about all of them. One of the doctor's is about the host.
 */
static void mark_in_pair(json_t *adapters, const json_t *problem, bool is_doctors)
{
	bool names_any = is_doctors;

	for_each_at(adapter, problem, "adapters")
		json_array_append_new(adapters, object_add(json_copy(adapter), "{sb}", "concerned", true));
	if (count_at(problem, "adapters"))
		return;
	for_each_json(adapter, adapters)
		names_any |= names_adapter(problem, adapter);
	for_each_json(adapter, adapters)
		if (is_on_host(problem, adapter) && (!names_any || names_adapter(problem, adapter)))
			json_object_set_new(adapter, "concerned", json_true());
}

static void mark_pair(json_t *adapters, const json_t *result)
{
	bool is_doctors = text_is(result, "command", "doctor");

	for_each_at(finding, result, "findings")
		mark_in_pair(adapters, finding, is_doctors);
	for_each_at(warning, result, "warnings")
		if (text_is(warning, "code", "link_errors"))
			mark_in_pair(adapters, warning, is_doctors);
	if (result_failed(result))
		mark_in_pair(adapters, json_object_get(result, "error"), is_doctors);
}

/* A finding with no rail is about all of its hosts' rails. */
static const char *end_key(char key[FORMAT_BYTES], const char *host, const json_t *rail)
{
	return text_format(key, FORMAT_BYTES, "%lld %.200s",
			   json_is_integer(rail) ? json_integer_value(rail) : -1, host);
}

static void mark_cluster(json_t *adapters, const json_t *result)
{
	json_auto_t *named = json_object();
	char key[FORMAT_BYTES];

	for_each_at(finding, result, "findings")
		for_each_at(host, finding, "hosts")
			json_object_set_new_nocheck(
				named,
				end_key(key, json_string_value(host) ?: "", json_object_get(finding, "rail")),
				json_true());
	for_each_json(adapter, adapters) {
		const char *host = text_at(adapter, "host");

		if (json_object_get(named, end_key(key, host, json_object_get(adapter, "rail"))) ||
		    json_object_get(named, end_key(key, host, NULL)))
			json_object_set_new(adapter, "concerned", json_true());
	}
}

static struct label known_at(const json_t *object, const char *key)
{
	struct label label = value_label(json_object_get(object, key));

	return *label.text && !json_is_null(json_object_get(object, key)) ? label : label_from("-");
}

static struct label port_label(const json_t *adapter)
{
	struct label name = label_at(adapter, "device");

	if (number_at(adapter, "port") && !strchr(name.text, ':'))
		label_add(&name, ":%.0f", number_at(adapter, "port"));
	return name;
}

/* An adapter can be both ends of a test, and in several findings. */
static bool is_new(json_t *seen, const json_t *adapter)
{
	const char *key = FORMAT("%.100s %.120s %.40s", text_at(adapter, "host"), port_label(adapter).text,
				 text_at(adapter, "node_guid"));

	return !json_object_get(seen, key) && json_object_set_new_nocheck(seen, key, json_true()) == 0;
}

void hardware_print_adapters(FILE *out, const json_t *result, bool with_all, const struct markup *markup)
{
	static const struct column columns[] = {
		{ "host", LEFT },	   { "adapter", LEFT },
		{ "PCI address", LEFT },   { "board ID", LEFT },
		{ "serial number", LEFT }, { "firmware", LEFT },
		{ "node GUID", LEFT },	   { 0 },
	};
	json_auto_t *adapters = list_adapters(result), *seen = json_object();
	bool is_cluster = result_is_cluster(result), shows_all = with_all && !is_cluster;
	struct table table = { shows_all ? "Adapters" : "Adapters concerned", columns };

	if (is_cluster)
		mark_cluster(adapters, result);
	else
		mark_pair(adapters, result);
	for_each_json(each, adapters)
		if ((shows_all || flag_at(each, "concerned")) && is_new(seen, each))
			table_add(&table, NULL,
				  CELLS(label_at(each, "host").text, port_label(each).text,
					known_at(each, "pci").text, known_at(each, "board_id").text,
					known_at(each, "serial").text, known_at(each, "firmware").text,
					known_at(each, "node_guid").text));
	table_print(out, &table, markup);
}

static void print_map_adapters(FILE *out, const json_t *result, const struct markup *markup)
{
	static const struct column columns[] = {
		{ "rail", RIGHT },
		{ "adapter", LEFT },
		{ "PCI address", LEFT },
		{ "NUMA node", RIGHT },
		{ "GPU", LEFT },
		{ "distance", LEFT },
		{ "", LEFT },
		{ 0 },
	};
	struct table table = { "Adapters", columns };

	for_each_at(each, result, "adapters") {
		table_add(&table, NULL,
			  CELLS(known_at(each, "rail").text, known_at(each, "device").text,
				known_at(each, "pci").text, known_at(each, "numa_node").text,
				known_at(each, "gpu_pci").text, known_at(each, "distance").text));
		if (*text_at(each, "left_out"))
			table_add_cell(&table, label_of("left out: it %s", text_at(each, "left_out")).text);
	}
	table_print(out, &table, markup);
}

static void print_map_gpus(FILE *out, const json_t *result, const struct markup *markup)
{
	static const struct column columns[] = {
		{ "GPU", LEFT }, { "NUMA node", RIGHT }, { "distance", LEFT }, { "nearest rails", LEFT },
		{ 0 },
	};
	struct table table = { "GPUs", columns };

	for_each_at(each, result, "gpus")
		table_add(&table, NULL,
			  CELLS(known_at(each, "pci").text, known_at(each, "numa_node").text,
				known_at(each, "distance").text,
				list_label(json_object_get(each, "rails"), " ").text));
	table_print(out, &table, markup);
}

bool hardware_print_map(FILE *out, const json_t *result, const struct markup *markup)
{
	if (!json_is_array(json_object_get(result, "gpus")))
		return false;
	if (markup == &plain_markup)
		fprintf(out, "%s %zu adapters and %zu GPUs\n",
			*text_at(result, "host_topology")
				? label_of("From %s:", text_at(result, "host_topology")).text
				: "This host has",
			count_at(result, "adapters"), count_at(result, "gpus"));
	print_map_adapters(out, result, markup);
	print_map_gpus(out, result, markup);
	return true;
}
