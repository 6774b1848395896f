/* SPDX-License-Identifier: BSD-2-Clause */
/* Puts a fault into words, and into a finding. */
#include "fabric/link_fault.h"

#include "result/result.h"
#include "util/fatal.h"
#include "util/hostlist.h"
#include "util/quantity.h"
#include "util/text.h"

#include <string.h>

enum { MESSAGE_BYTES = 1400, MOST_LIST_BYTES = 300 };

static const struct kind_words {
	const char *kind, *slow, *unreachable, *remedy;
} words[] = {
	[FAULT_HOST] = { "slow", "is slow", "cannot be reached",
			 "check its cable, its switch port and its PCIe slot; 'rdmameter doctor' there tells "
			 "more" },
	[FAULT_PAIR] = { "slow_pair", "are slow only with each other", "cannot reach each other",
			 "look at the switches and cables on the path between them" },
	[FAULT_GROUP] = { "slow_group", "are fast with each other and slow with the rest",
			  "reach each other and not the rest",
			  "check the uplinks of the switch that they share" },
	[FAULT_PATH] = { "slow_path", "are slow, and the others are not", "fail, and the others do not",
			 "check the uplinks of their switches, and the spines" },
	[FAULT_RAIL] = { "slow_rail", "is slower than the other rails", NULL,
			 "check that rail's switches, and its adapters' PCIe slots and settings" },
	[FAULT_LINE_RATE] = { "below_line_rate",
			      "stay below the line rate, even with more QPs and larger messages", NULL,
			      "check PCIe, the MTU and congestion control; 'rdmameter doctor' tells more" },
};

struct link_fault *fault_list_add(struct fault_list *list, enum link_fault_kind kind, uint32_t host_count)
{
	if (list->count == list->room) {
		list->room = 2 * list->room + 4;
		list->items = memory_or_exit(reallocarray(list->items, list->room, sizeof *list->items));
	}
	list->items[list->count] = (struct link_fault){ kind, .hosts = new_array(host_count, uint32_t),
							.host_count = host_count };
	return &list->items[list->count++];
}

void fault_list_close(struct fault_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i].hosts);
	free(list->items);
	*list = (struct fault_list){ 0 };
}

json_t *cell_figure(float cell)
{
	return json_real(strtod(FORMAT("%.6g", cell), NULL));
}

char *matrix_host_list(const struct matrix_labels *labels, const uint32_t *places, size_t count)
{
	const char **names = new_array(count, const char *);

	for (size_t i = 0; i < count; i++)
		names[i] = labels->hosts[places[i]];
	char *list = hostlist_compress(names, count);

	free(names);
	return list;
}

static struct shown show_cell(const struct matrix_labels *labels, float cell)
{
	return labels->latency ? show_ns(cell) : show_bit_rate(cell);
}

static void name_many(const struct link_fault *fault, const struct matrix_labels *labels, char *text)
{
	char *list = matrix_host_list(labels, fault->hosts, fault->host_count);

	if (strlen(list) <= MOST_LIST_BYTES)
		text_append(text, MESSAGE_BYTES, "%s", list);
	else
		text_append(text, MESSAGE_BYTES, "%s and %u more hosts", labels->hosts[fault->hosts[0]],
			    fault->host_count - 1);
	free(list);
}

static void name_subject(const struct link_fault *fault, const struct matrix_labels *labels, char *text)
{
	switch (fault->kind) {
	case FAULT_HOST:
		text_append(text, MESSAGE_BYTES, "%s", labels->hosts[fault->hosts[0]]);
		break;
	case FAULT_PAIR:
		text_append(text, MESSAGE_BYTES, "%s and %s", labels->hosts[fault->hosts[0]],
			    labels->hosts[fault->hosts[1]]);
		break;
	case FAULT_PATH:
		text_append(text, MESSAGE_BYTES, "%zu links %s ", fault->links,
			    fault->both_ends ? "among" : "to or from");
		name_many(fault, labels, text);
		break;
	case FAULT_GROUP:
		name_many(fault, labels, text);
		break;
	case FAULT_RAIL:
		text_append(text, MESSAGE_BYTES, "Rail %u", labels->rail);
		if (labels->rail_name && *labels->rail_name)
			text_append(text, MESSAGE_BYTES, " (%s)", labels->rail_name);
		return;
	case FAULT_LINE_RATE:
		text_append(text, MESSAGE_BYTES, "The best links");
		break;
	}
	if (labels->rail_name)
		text_append(text, MESSAGE_BYTES, " (%s, rail %u)", labels->rail_name, labels->rail);
}

static void describe_directions(const struct link_fault *fault, const struct matrix_labels *labels,
				char *text)
{
	static const char *const dirs[] = { "sending", "receiving" };
	const char *joint = "";

	for (enum link_dir dir = 0; dir < DIR_COUNT; dir++) {
		if (!fault->figures[dir])
			continue;
		text_append(text, MESSAGE_BYTES, "%s%s ", joint, show_cell(labels, fault->figures[dir]).text);
		if (fault->kind == FAULT_PAIR)
			text_append(text, MESSAGE_BYTES, "from %s", labels->hosts[fault->hosts[dir]]);
		else
			text_append(text, MESSAGE_BYTES, "%s", dirs[dir]);
		joint = " and ";
	}
}

static void describe_slowness(const struct link_fault *fault, const struct matrix_labels *labels, char *text)
{
	text_append(text, MESSAGE_BYTES, " %s", words[fault->kind].slow);
	if (fault->ratio)
		text_append(text, MESSAGE_BYTES, " when they run together, oversubscribed %.1f to 1",
			    fault->ratio);
	text_append(text, MESSAGE_BYTES, ": ");
	if (fault->kind == FAULT_RAIL || fault->kind == FAULT_LINE_RATE || fault->both_ends)
		text_append(text, MESSAGE_BYTES, "%s", show_cell(labels, fault->figures[DIR_SEND]).text);
	else
		describe_directions(fault, labels, text);
	if (fault->kind == FAULT_LINE_RATE)
		text_append(text, MESSAGE_BYTES, ", which is %.0f%% of %g Gb/s",
			    100 * fault->figures[DIR_SEND] / fault->standard, fault->standard);
	else
		text_append(text, MESSAGE_BYTES, ", where a healthy link gives %s (%s)",
			    show_cell(labels, fault->standard).text, labels->workload);
}

static json_t *message_of(const struct link_fault *fault, const struct matrix_labels *labels)
{
	char text[MESSAGE_BYTES] = "";

	name_subject(fault, labels, text);
	if (fault->unreachable)
		text_append(text, sizeof text, " %s", words[fault->kind].unreachable);
	else
		describe_slowness(fault, labels, text);
	if (fault->unreachable && labels->failure)
		text_append(text, sizeof text, ": %s", labels->failure->message);
	if (fault->paths.tried)
		text_append(text, sizeof text, "; %s to %s %s on %u of %u paths",
			    labels->hosts[fault->sample.from], labels->hosts[fault->sample.to],
			    fault->unreachable ? "fails" : "is slow", fault->paths.bad, fault->paths.tried);
	return text_to_json(text);
}

static const char *remedy_for(const struct link_fault *fault, const struct error *failure)
{
	if (!fault->unreachable || fault->kind == FAULT_GROUP || fault->kind == FAULT_PATH)
		return words[fault->kind].remedy;
	if (failure && *failure->remedy && !error_is(failure, "stalled"))
		return failure->remedy;
	return "'rdmameter doctor' from one host to the other tells more";
}

static void add_slowness(json_t *finding, const struct link_fault *fault, const struct matrix_labels *labels)
{
	const float *figures = fault->figures;
	const char *one_way = figures[DIR_SEND] ? "sending" : "receiving";

	object_add(finding, "{ss ss so* so* so so*}", "direction",
		   figures[DIR_SEND] && figures[DIR_RECV] ? "both" : one_way, "figure",
		   labels->latency ? "p50_ns" : "gbps", "sending",
		   figures[DIR_SEND] ? cell_figure(figures[DIR_SEND]) : NULL, "receiving",
		   figures[DIR_RECV] ? cell_figure(figures[DIR_RECV]) : NULL, "standard",
		   cell_figure(fault->standard), "oversubscription",
		   fault->ratio ? cell_figure(fault->ratio) : NULL);
}

static json_t *paths_to_json(const struct link_fault *fault, const struct matrix_labels *labels)
{
	json_t *bad_labels = json_array();

	for (uint32_t i = 0; i < fault->paths.bad; i++)
		json_array_append_new(bad_labels, json_integer(fault->paths.bad_labels[i]));
	return json_pack("{ss ss si si so}", "from", labels->hosts[fault->sample.from], "to",
			 labels->hosts[fault->sample.to], "tried", fault->paths.tried, "bad",
			 fault->paths.bad, "flow_labels", bad_labels);
}

json_t *link_fault_to_json(const struct link_fault *fault, const struct matrix_labels *labels)
{
	json_t *hosts = json_array(), *ends = json_array();
	json_t *finding =
		json_pack("{ss so so si so ss s[]}", "kind",
			  fault->unreachable ? "unreachable" : words[fault->kind].kind, "hosts", hosts,
			  "ends", ends, "rail", labels->rail, "message", message_of(fault, labels), "remedy",
			  remedy_for(fault, labels->failure), "differences");

	for (const uint32_t *host = fault->hosts; host < fault->hosts + fault->host_count; host++) {
		json_array_append_new(hosts, text_to_json(labels->hosts[*host]));
		json_array_append_new(ends, json_integer((json_int_t)labels->first_end + *host));
	}
	if (!fault->unreachable)
		add_slowness(finding, fault, labels);
	else if (labels->failure)
		object_add(finding, "{ss}", "code", labels->failure->code);
	if (fault->links)
		object_add(finding, "{sI sb}", "links", (json_int_t)fault->links, "both_ends",
			   fault->both_ends);
	if (fault->paths.tried)
		json_object_set_new(finding, "paths", paths_to_json(fault, labels));
	return finding;
}

static bool blames_one_host(const json_t *finding)
{
	const char *kind = text_at(finding, "kind");

	return json_array_size(json_object_get(finding, "hosts")) == 1 &&
	       (!json_object_get(finding, "links") || json_is_true(json_object_get(finding, "exact"))) &&
	       (strcmp(kind, "slow") == 0 || strcmp(kind, "unreachable") == 0);
}

/* Slurm does not know the rank that follows a name which several machines have. */
static void add_name(char **names, size_t *count, const json_t *host)
{
	const char *name = json_string_value(host);

	if (name)
		names[(*count)++] = memory_or_exit(strndup(name, strcspn(name, "#")));
}

void result_list_drain(json_t *result)
{
	json_t *findings = json_object_get(result, "findings"),
	       *left_out = json_object_get(result, "left_out"), *item;
	char **names = new_array(json_array_size(findings) + json_array_size(left_out), char *);
	size_t count = 0, i;

	json_array_foreach(findings, i, item)
		if (blames_one_host(item))
			add_name(names, &count, json_array_get(json_object_get(item, "hosts"), 0));
	json_array_foreach(left_out, i, item)
		add_name(names, &count, item);
	json_object_del(result, "drain");
	if (count) {
		char *list = hostlist_compress((const char *const *)names, count);

		json_object_set_new(result, "drain", text_to_json(list));
		free(list);
	}
	while (count)
		free(names[--count]);
	free(names);
}
