/* SPDX-License-Identifier: BSD-2-Clause */
/* The command register. It needs no far end. */
#include "measure/register.h"
#include "cli/output.h"

#include <unistd.h>

enum { DEFAULT_SAMPLES = 1000 };
#define DEFAULT_ROW_NS (100 * MILLISECOND)

#define AT(field) .offset = offsetof(struct register_plan, field)
#define WORDS(field, names) OPTION_WORDS, AT(field), .words = (names), .preset = "all", .value = "LIST"

/* clang-format off */
static const struct option_row register_options[] = {
	{ "size", OPTION_NUMBERS, AT(sizes), UNIT_BYTES, 1, 1024 * GIB, .preset = "4k,64k,1M,16M", .value = "LIST",
	  .help = "Sizes: 4k,1M, or 4k..1G for the powers of two between" },
	{ "memory", WORDS(kinds, register_kind_names), .help = "Ordinary or huge pages: host, huge" },
	{ "pages", WORDS(pages, register_pages_names), .help = "Whether they are present beforehand: touched, untouched" },
	{ "paging", WORDS(pagings, register_paging_names), .help = "pinned, on-demand" },
	{ "count", OPTION_NUMBER, AT(work.count), .min = 1, .max = 1000000000, .value = "N",
	  .help = "Registrations per row (1000, or as many as take 100ms)" },
	{ "time", OPTION_NUMBER, AT(work.ns), UNIT_NS, MILLISECOND, 86400 * SECOND, .value = "TIME",
	  .help = "Time per row" },
	{ 0 },
};
/* clang-format on */

static int parse(const struct command *command, char **argv, struct register_plan *plan,
		 struct output *output, struct error *err)
{
	const struct option_group groups[] = {
		{ "What to measure", register_options, plan },
		{ NULL, work_options, &plan->settings, OPTION_REGISTER },
		{ "Where", path_options, &plan->settings, OPTION_REGISTER },
		{ NULL, placement_options, &plan->settings, OPTION_REGISTER },
		{ NULL, clock_options, &plan->settings },
		{ NULL, timeout_options, &plan->settings },
		{ "Output", output_options, output },
		{ 0 },
	};

	settings_preset(&plan->settings);
	if (command_parse(command, argv, groups, &(struct texts){ 0 }, 0, err))
		return -1;
	plan->settings.judged = output->expect.count;
	if (plan->work.count != UNSET && plan->work.ns != UNSET)
		return fail(err, "usage", NULL, "give --count or --time, not both");
	if (plan->work.count == UNSET && plan->work.ns == UNSET)
		plan->work = (struct amount){ DEFAULT_SAMPLES, DEFAULT_ROW_NS };
	return output_open(output, &register_view, argv, err);
}

static int show_row(void *output, const json_t *row, struct error *err)
{
	output_checkpoint(output, NULL);
	return output_row(output, row, err);
}

static int run(const struct command *command, char **argv)
{
	struct register_plan plan = { 0 };
	struct output output = { 0 };
	struct error err = { 0 };
	bool must_exit = false;

	if (parse(command, argv, &plan, &output, &err))
		return command_finish(&err);
	register_run(&plan, &(struct observer){ .row = show_row, .context = &output }, output.result,
		     &must_exit, &err);
	int status = output_close(&output, &err);

	if (must_exit)
		_exit(status);
	return status;
}

const struct command register_command = { "register", "", "The cost of registering memory, by size and kind",
					  run };
