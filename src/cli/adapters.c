/* SPDX-License-Identifier: BSD-2-Clause */
/* The command adapters. */
#include "cli/output.h"
#include "measure/client.h"

#include <unistd.h>

struct adapters_args {
	struct plan plan;
	struct destination destination;
	struct output output;
};

static int parse(const struct command *command, char **argv, struct adapters_args *args, struct error *err)
{
	struct settings *settings = &args->plan.settings;
	const struct option_group groups[] = {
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

static int run(const struct command *command, char **argv)
{
	struct adapters_args args = { 0 };
	struct error err = { 0 };

	if (parse(command, argv, &args, &err))
		return command_finish(&err);
	return measure(&args, argv);
}

const struct command adapters_command = { "adapters", "[HOST]",
					  "Every adapter, alone and together, each with its nearest GPU",
					  run };
