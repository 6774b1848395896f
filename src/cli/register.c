/* SPDX-License-Identifier: BSD-2-Clause */
/* The command register. It needs no far end. */
#include "measure/register.h"
#include "cli/output.h"
#include "host/machine.h"
#include "host/path.h"
#include "report/connect.h"
#include "result/result.h"
#include "util/text.h"

#include <stdlib.h>
#include <unistd.h>

enum { DEFAULT_SAMPLES = 1000 };
#define DEFAULT_ROW_NS (100 * MILLISECOND)

static const char *const kind_names[] = { "host", "huge", NULL };
static const char *const pages_names[] = { "touched", "untouched", NULL };
static const char *const paging_names[] = { "pinned", "on-demand", NULL };

/* Large, and used by a thread that may be abandoned, so it lives on the heap. */
struct sweep {
	struct list sizes, kinds, pages, pagings;
	struct amount work;
	struct settings settings;
	struct output output;

	struct supervisor supervisor;
	struct inventory inventory;
	struct node node;
	struct registration registration;
	struct error unsupported; /* the first row's reason */
	bool measured;
};

#define AT(field) .offset = offsetof(struct sweep, field)
#define WORDS(field, names) OPTION_WORDS, AT(field), .words = (names), .preset = "all", .value = "LIST"

/* clang-format off */
static const struct option_row register_options[] = {
	{ "size", OPTION_NUMBERS, AT(sizes), UNIT_BYTES, 1, 1024 * GIB, .preset = "4k,64k,1M,16M", .value = "LIST",
	  .help = "Sizes: 4k,1M, or 4k..1G for the powers of two between" },
	{ "memory", WORDS(kinds, kind_names), .help = "Ordinary or huge pages: host, huge" },
	{ "pages", WORDS(pages, pages_names), .help = "Whether they are present beforehand: touched, untouched" },
	{ "paging", WORDS(pagings, paging_names), .help = "pinned, on-demand" },
	{ "count", OPTION_NUMBER, AT(work.count), .min = 1, .max = 1000000000, .value = "N",
	  .help = "Registrations per row (1000, or as many as take 100ms)" },
	{ "time", OPTION_NUMBER, AT(work.ns), UNIT_NS, MILLISECOND, 86400 * SECOND, .value = "TIME",
	  .help = "Time per row" },
	{ 0 },
};
/* clang-format on */

static int parse(const struct command *command, char **argv, struct sweep *s, struct error *err)
{
	const struct option_group groups[] = {
		{ "What to measure", register_options, s },
		{ NULL, work_options, &s->settings, OPTION_REGISTER },
		{ "Where", path_options, &s->settings, OPTION_REGISTER },
		{ NULL, placement_options, &s->settings, OPTION_REGISTER },
		{ NULL, clock_options, &s->settings },
		{ NULL, timeout_options, &s->settings },
		{ "Output", output_options, &s->output },
		{ 0 },
	};

	settings_preset(&s->settings);
	if (command_parse(command, argv, groups, &(struct texts){ 0 }, 0, err))
		return -1;
	s->settings.judged = s->output.expect.count;
	if (s->work.count != UNSET && s->work.ns != UNSET)
		return fail(err, "usage", NULL, "give --count or --time, not both");
	if (s->work.count == UNSET && s->work.ns == UNSET)
		s->work = (struct amount){ DEFAULT_SAMPLES, DEFAULT_ROW_NS };
	return output_open(&s->output, &register_view, argv, err);
}

static int find_devices(void *subject, struct error *err)
{
	struct sweep *s = subject;

	(void)err;
	inventory_take(&s->inventory, &s->settings, !device_provider(s->settings.device));
	return 0;
}

/* The device is the one that a test from this machine to itself would take: the best that opens. */
static int open_device(struct sweep *s, struct error *err)
{
	struct path_search search = { &s->inventory, &s->inventory, &s->settings };
	struct error first = { 0 };
	struct path path;

	while (search.failure_count < MAX_PROBES && path_search_next(&search, &path, &first) == 0) {
		struct error why = { 0 };

		node_add_rail(&s->node, &s->settings, &path.near, &path.near, &(struct neighbour){ 0 });
		if (node_open(&s->node, &s->supervisor, &why) == 0) {
			path_search_warn(&search, &path, s->output.result);
			return 0;
		}
		if (s->supervisor.signal || s->supervisor.abandoned)
			return error_adopt(err, &why);
		error_adopt(&first, &why);
		path_search_fail(&search, &path, END_NEAR, why.message);
		if (node_close(&s->node, &s->supervisor, err))
			return -1;
	}
	return error_adopt(err, &first);
}

static int open_node(struct sweep *s, struct error *err)
{
	json_t *end = machine_to_json();

	json_array_append_new(json_object_get(s->output.result, "ends"), end);
	/* With its cache, libfabric would register each buffer only once. */
	setenv("FI_MR_CACHE_MAX_COUNT", "0", 0);
	if (supervisor_open(&s->supervisor, s->settings.timeout_ns, err) ||
	    supervise(&s->supervisor, &(struct task){ "find_devices", s, .work = find_devices }, err) ||
	    open_device(s, err))
		return -1;
	node_describe(&s->node, end);
	return 0;
}

static int add_row(struct sweep *s, const char *step, json_t *latency, uint64_t repeat,
		   const struct error *why, struct error *err)
{
	const struct registration *r = &s->registration;
	json_t *row =
		row_new("register",
			json_pack("{ss* ss* ss*}", "memory", r->memory == MEMORY_HUGE ? kind_names[1] : NULL,
				  "pages", r->untouched ? pages_names[1] : NULL, "paging",
				  r->on_demand ? paging_names[1] : NULL),
			repeat);

	json_object_update_new(row, json_pack("{ss sI sO* so*}", "step", step, "size_bytes",
					      (json_int_t)r->size_bytes, "operations",
					      json_object_get(latency, "count"), "latency_ns", latency));
	if (error_held(why))
		row_spoil(row, why);
	json_array_append_new(json_object_get(s->output.result, "results"), row);
	output_checkpoint(&s->output, NULL);
	return output_row(&s->output, row, err);
}

static int measure(struct sweep *s, struct registration wanted, uint64_t repeat, struct error *err)
{
	struct task task = registration_task(&s->registration);
	struct error why = { 0 };

	s->registration = wanted;
	supervise(&s->supervisor, &task, &why);
	if (error_is(&why, "unsupported"))
		error_adopt(&s->unsupported, &why);
	else if (error_held(&why))
		error_adopt(err, &why);
	else
		s->measured = true;
	if (s->supervisor.abandoned)
		return -1;
	add_row(s, "register", s->registration.registering, repeat, &why, err);
	add_row(s, "deregister", s->registration.deregistering, repeat, &why, err);
	return error_held(err) ? -1 : 0;
}

static int sweep_sizes(struct sweep *s, struct registration wanted, struct error *err)
{
	for (unsigned i = 0; i < s->sizes.count; i++) {
		wanted.size_bytes = s->sizes.item[i];
		for (uint64_t repeat = 0; repeat < s->settings.repeat; repeat++)
			if (measure(s, wanted, repeat, err))
				return -1;
	}
	return 0;
}

static int sweep_kinds(struct sweep *s, struct error *err)
{
	struct registration wanted = { &s->node, .work = s->work };

	for (unsigned paging = 0; paging < s->pagings.count; paging++) {
		for (unsigned kind = 0; kind < s->kinds.count; kind++) {
			for (unsigned pages = 0; pages < s->pages.count; pages++) {
				wanted.on_demand = s->pagings.item[paging];
				wanted.memory = s->kinds.item[kind] ? MEMORY_HUGE : MEMORY_HOST;
				wanted.untouched = s->pages.item[pages];
				if (sweep_sizes(s, wanted, err))
					return -1;
			}
		}
	}
	return s->measured ? 0
			   : fail(err, "unsupported", NULL, "nothing could be measured: %s",
				  s->unsupported.message);
}

static int run(const struct command *command, char **argv)
{
	struct sweep *s = calloc(1, sizeof *s);
	struct error err = { 0 };

	if (s ? parse(command, argv, s, &err) : fail_memory(&err)) {
		free(s);
		return command_finish(&err);
	}
	if (open_node(s, &err) == 0)
		sweep_kinds(s, &err);
	int status = output_close(&s->output, &err);

	node_close(&s->node, &s->supervisor, &(struct error){ 0 });
	if (s->supervisor.abandoned)
		_exit(status);
	supervisor_close(&s->supervisor);
	free(s);
	return status;
}

const struct command register_command = { "register", "", "The cost of registering memory, by size and kind",
					  run };
