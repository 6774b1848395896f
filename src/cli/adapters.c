/* SPDX-License-Identifier: BSD-2-Clause */
/* The command adapters. */
#include "cli/observer.h"
#include "measure/adapters/run.h"
#include "measure/map_list.h"

#include <unistd.h>

struct adapters_args {
	struct adapters_request request;
	struct destination destination;
	struct output output;
	bool list;
};

#define AT(field) .offset = offsetof(struct adapters_args, field)

/* clang-format off */
static const struct option_row adapters_options[] = {
	{ "list", OPTION_FLAG, AT(list), .help = "Show this host's adapters with their GPUs, and measure nothing" },
	{ "every-pair", OPTION_FLAG, AT(request.every_pair), .help = "Also try every adapter against every far one" },
	{ "size", OPTION_NUMBER, AT(request.size_bytes), UNIT_BYTES, 1, MAX_MESSAGE_BYTES, .value = "BYTES",
	  .preset = "1MiB", .help = "Of the writes" },
	{ "depth", OPTION_NUMBER, AT(request.settings.depth), .min = 1, .max = 65536, .value = "N",
	  .help = "Writes in flight per QP (64, and more after an attempt that lacked CPU time)" },
	{ "queues", OPTION_NUMBER, AT(request.settings.queues), .min = 1, .max = MAX_QUEUES / MAX_RAILS, .value = "N",
	  .help = "Queue pairs for each adapter (one per thread; --threads is also for each)" },
	{ "time", OPTION_NUMBER, AT(request.settings.time_ns), UNIT_NS, MILLISECOND, 3600 * SECOND, .value = "TIME",
	  .preset = "500ms", .help = "Measured time for each bandwidth" },
	{ 0 },
};
/* clang-format on */

static int parse(const struct command *command, char **argv, struct adapters_args *args, struct error *err)
{
	struct settings *settings = &args->request.settings;
	const struct option_group groups[] = {
		{ "What to do", adapters_options, args },
		{ "The far end", destination_options, &args->destination },
		{ NULL, timeout_options, settings },
		{ "The path", path_options, settings },
		{ "CPUs, memory and clock", placement_options, settings },
		{ NULL, clock_options, settings },
		{ "Output", output_options, &args->output },
		{ 0 },
	};
	struct texts hosts;

	settings_preset(settings);
	if (command_parse(command, argv, groups, &hosts, 1, err))
		return -1;
	settings->judged = true;
	args->destination.host = hosts.count ? hosts.item[0] : NULL;
	if (args->list && hosts.count)
		return fail(err, "usage", "run it on that host", "--list takes no HOST");
	return destination_check(&args->destination, err);
}

static int measure(struct adapters_args *args, char **argv)
{
	struct progress_line line;
	struct error err = { 0 };
	bool must_exit = false;

	if (adapters_check(&args->request, &err) || output_open(&args->output, &adapters_view, argv, &err))
		return command_finish(&err);
	struct observer observer = observer_for(&args->output, &line);

	observer.wants_serials = true;
	adapters_run(&args->request, &args->destination, &observer, args->output.result, &must_exit, &err);
	progress_line_clear(&line);
	int status = output_close(&args->output, &err);

	if (must_exit)
		_exit(status);
	return status;
}

static int list(struct adapters_args *args, char **argv)
{
	static const struct view no_rows;
	struct error err = { 0 };
	bool must_exit = false;

	if (output_open(&args->output, &no_rows, argv, &err))
		return command_finish(&err);
	map_list(&args->request.settings, args->output.result, &must_exit, &err);
	int status = output_close(&args->output, &err);

	if (must_exit)
		_exit(status);
	return status;
}

static int run(const struct command *command, char **argv)
{
	struct adapters_args args = { 0 };
	struct error err = { 0 };

	if (parse(command, argv, &args, &err))
		return command_finish(&err);
	return args.list ? list(&args, argv) : measure(&args, argv);
}

const struct command adapters_command = { "adapters", "[HOST]",
					  "Every adapter, alone and together, each with its nearest GPU",
					  run };
