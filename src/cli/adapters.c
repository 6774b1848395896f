/* SPDX-License-Identifier: BSD-2-Clause */
/* The command adapters. */
#include "cli/output.h"
#include "measure/client.h"
#include "measure/map_list.h"

#include <unistd.h>

struct adapters_args {
	struct plan plan;
	struct destination destination;
	struct output output;
	bool list;
};

static const struct option_row list_options[] = {
	{ "list", OPTION_FLAG, offsetof(struct adapters_args, list),
	  .help = "Show this host's adapters with their GPUs, and measure nothing" },
	{ 0 },
};

static int parse(const struct command *command, char **argv, struct adapters_args *args, struct error *err)
{
	struct settings *settings = &args->plan.settings;
	const struct option_group groups[] = {
		{ "What to do", list_options, args },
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

static int show_row(void *context, const json_t *row, struct error *err)
{
	return output_row(context, row, err);
}

static int measure(struct adapters_args *args, char **argv)
{
	struct observer observer = { .row = show_row, .context = &args->output };
	struct error err = { 0 };
	bool must_exit = false;

	if (plan_sweep(&args->plan, TEST_BW, &err) || output_open(&args->output, &bandwidth_view, argv, &err))
		return command_finish(&err);
	client_run(&args->plan, &args->destination, &observer, args->output.result, &must_exit, &err);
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
	map_list(&args->plan.settings, args->output.result, &must_exit, &err);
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
