/* SPDX-License-Identifier: BSD-2-Clause */
/* The options of connect, and its rows. */
#include "config/connect.h"

#include "result/result.h"
#include "util/text.h"

#include <string.h>

const char *const method_names[] = { "cm", "cm-no-qp", "manual", "fabric", "auto", NULL };
static const char *const offered_methods[] = { "cm", "cm-no-qp", "manual", "fabric", NULL };

const char *const step_names[] = {
	"create_id",  "bind_addr",  "resolve_addr", "resolve_route",
	"create_qp",  "qp_init",    "qp_rtr",	    "qp_rts",
	"connect",    "establish",  "total",	    "first_message",
	"disconnect", "destroy_qp", "destroy_id",   NULL,
};

#define AT(field) .offset = offsetof(struct connecting_lists, field)

/* clang-format off */
const struct option_row connecting_list_options[] = {
	{ "count", OPTION_NUMBERS, AT(counts), .min = 1, .max = MAX_QUEUES, .preset = "100", .value = "LIST",
	  .help = "Connections to make, all of which are held open" },
	{ "depth", OPTION_NUMBERS, AT(depths), .min = 1, .max = MAX_QUEUES, .preset = "1", .value = "LIST",
	  .help = "Connections that each thread makes at once" },
	{ "method", OPTION_WORDS, AT(methods), .words = offered_methods, .value = "LIST",
	  .help = "cm, cm-no-qp, manual, fabric, or all (the first with queues that both ends have)" },
	{ 0 },
};
/* clang-format on */

json_t *connecting_params(const struct connecting *batch, const struct settings *settings)
{
	json_t *params = json_pack("{sI}", "count", (json_int_t)batch->count);

	if (batch->method != METHOD_AUTO)
		json_object_set_new(params, "method", json_string(method_names[batch->method]));
	if (batch->depth > 1)
		json_object_set_new(params, "depth", json_integer((json_int_t)batch->depth));
	if (settings->threads > 1)
		json_object_set_new(params, "threads", json_integer((json_int_t)settings->threads));
	if (settings->tclass)
		json_object_set_new(params, "tclass", json_integer((json_int_t)settings->tclass));
	return params;
}

static json_t *count_of(const json_t *number)
{
	return json_integer(MAX(json_integer_value(number), 0));
}

/* Copies the object of counts at @key, if there is one, and adds "3 timeout, 1 rejected" to @text. */
static void copy_reasons(json_t *row, const json_t *step, const char *key, char *text, size_t room)
{
	json_t *reasons = facts_from_peer(json_object_get(step, key)), *count;
	const char *reason;

	json_object_foreach(reasons, reason, count) {
		text_append(text, room, "%s%.0f %s", *text ? ", " : "", json_number_value(count), reason);
		json_object_set_new(reasons, reason, count_of(count));
	}
	if (json_object_size(reasons))
		json_object_set(row, key, reasons);
	json_decref(reasons);
}

static const char *remedy_for(const json_t *reasons)
{
	static const char *const remedies[][2] = {
		{ "EMFILE", "raise 'ulimit -n', or lower --count" },
		{ "ENOMEM", "check 'ulimit -l' and the device's limit on queue pairs, or lower --count" },
		{ "no_listener", "check the port, and any firewall between the two addresses" },
		{ "timeout", "look for lost packets between the two addresses, or raise --timeout" },
		{ "unreachable", "check that the two addresses can ping each other" },
		{ "rejected", "lower --depth, which may be overflowing the listener's backlog" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(remedies); i++)
		if (json_object_get(reasons, remedies[i][0]))
			return remedies[i][1];
	return NULL;
}

static void fill_row(json_t *row, const json_t *step, int end, struct error *verdict)
{
	static const char *const counts[] = { "operations", "failed", "unfinished" };
	json_t *latency = latency_from_peer(json_object_get(step, "latency_ns"));
	struct error why = { .end = end };
	char reasons[400] = "";

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
		if (json_object_get(step, counts[i]))
			json_object_set_new(row, counts[i], count_of(json_object_get(step, counts[i])));
	if (latency)
		json_object_set_new(row, "latency_ns", latency);
	copy_reasons(row, step, "retries", (char[400]){ "" }, 400);
	copy_reasons(row, step, "failures", reasons, sizeof reasons);
	if (!number_at(row, "failed"))
		return;
	error_set(&why, "connections_failed", remedy_for(json_object_get(row, "failures")),
		  "%.0f of %.0f connections failed%s: %s", number_at(row, "failed"),
		  number_at(json_object_get(row, "params"), "count"),
		  end == END_FAR ? " at the accepting end" : "", reasons);
	TEXT_COPY(why.step, text_at(row, "step"));
	row_spoil(row, &why);
	error_adopt(verdict, &why);
}

void connecting_add_rows(json_t *rows, const json_t *pattern, const json_t *steps, int end,
			 struct error *verdict)
{
	for (size_t i = 0; i < MIN(json_array_size(steps), STEP_COUNT); i++) {
		const json_t *step = json_array_get(steps, i);
		int known = text_find(step_names, text_at(step, "step"));

		if (known < 0)
			continue;
		json_t *row = json_deep_copy(pattern);

		json_object_set_new(row, "step", json_string(step_names[known]));
		if (end != END_NEAR)
			json_object_set_new(json_object_get(row, "params"), "end", json_integer(end));
		fill_row(row, step, end, verdict);
		json_array_append_new(rows, row);
	}
}
