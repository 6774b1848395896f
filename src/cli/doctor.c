/* SPDX-License-Identifier: BSD-2-Clause */
/* The command doctor. */
#include "measure/doctor.h"
#include "cli/output.h"
#include "host/machine.h"
#include "host/path.h"
#include "measure/client.h"
#include "measure/doctor_rows.h"
#include "util/text.h"

#include <strings.h>
#include <unistd.h>

struct doctor_args {
	struct plan plan;
	struct destination destination;
	struct output output;
	const char *required_rate;
};

#define AT(field) .offset = offsetof(struct doctor_args, field)

/* clang-format off */
static const struct option_row acceptance_options[] = {
	{ "require-adapters", OPTION_NUMBER, AT(plan.settings.required_adapters), .min = 1, .max = MAX_RAILS, .value = "N",
	  .help = "Each host must have this many rails; its other ports may then be down or slower" },
	{ "require-rate", OPTION_TEXT, AT(required_rate), .value = "RATE",
	  .help = "The line rate that the rails must have, such as 400Gbps" },
	{ "skip", OPTION_WORDS, AT(plan.settings.skipped_checks), .words = skippable_checks, .value = "LIST",
	  .help = "Checks to do without, such as acs,ecn" },
	{ 0 },
};
/* clang-format on */

/* People write a line rate as 400Gbps, 400G or 400. */
static int parse_line_rate(const char *text, double *gbps, struct error *err)
{
	uint64_t value = 0;

	if (!text)
		return 0;
	if (!quantity_parse(text, UNIT_RATE, &value) && (value & RATE_IN_BITS))
		*gbps = (double)(value - RATE_IN_BITS) / 1e9;
	else if (!quantity_parse(text, UNIT_COUNT, &value) && value)
		*gbps = value < 100000 ? (double)value : (double)value / 1e9;
	else
		return fail(err, "usage", NULL, "--require-rate: '%.40s' is not a line rate such as 400Gbps",
			    text);
	return 0;
}

/* With no device named, every rail is examined. */
static void forget_all(const char **device)
{
	if (*device && strcasecmp(*device, "all") == 0)
		*device = NULL;
}

/* These choose between two hosts' ports, or describe the packets that cross. */
static int check_alone(const struct settings *settings, struct error *err)
{
	const char *given = settings->interface ? "interface" : NULL;

	if (settings->peer_device)
		given = "peer-device";
	for_each_option(option, path_options)
		if (!given && option->kind != OPTION_TEXT && !option_is_default(option, settings))
			given = option->name;
	return given ? fail(err, "usage", NULL, "--%s needs a HOST", given) : 0;
}

static int parse(const struct command *command, char **argv, struct doctor_args *args, struct error *err)
{
	struct settings *settings = &args->plan.settings;
	const struct option_group groups[] = {
		{ "What is required", acceptance_options, args },
		{ "The far end", destination_options, &args->destination },
		{ NULL, timeout_options, settings },
		{ "The path", path_options, settings, OPTION_DOCTOR },
		{ "PCIe tree and clock", placement_options, settings, OPTION_DOCTOR },
		{ NULL, clock_options, settings },
		{ "Output", output_options, &args->output },
		{ 0 },
	};
	struct texts hosts;

	settings_preset(settings);
	if (command_parse(command, argv, groups, &hosts, 1, err))
		return -1;
	forget_all(&settings->device);
	forget_all(&settings->peer_device);
	args->destination.host = hosts.count ? hosts.item[0] : NULL;
	args->plan.trials[args->plan.trial_count++] = (struct trial){ .kind = TRIAL_DOCTOR };
	if (rails_named(settings) > 1)
		return fail(err, "usage", "leave the device out to check and probe every rail",
			    "doctor takes one device, not a list");
	if (parse_line_rate(args->required_rate, &settings->required_gbps, err) ||
	    destination_check(&args->destination, err) || settings_check(settings, err) ||
	    (!hosts.count && check_alone(settings, err)))
		return -1;
	return output_open(&args->output, &doctor_view, argv, err);
}

/* The rows are shown together at the end, since the hosts' own come before the client reports any. */
static int hold_row(UNUSED void *context, UNUSED const json_t *row, UNUSED struct error *err)
{
	return 0;
}

static void show_rows(struct output *output, struct error *err)
{
	json_t *row;
	size_t i;

	doctor_judge(output->result);
	json_array_foreach(json_object_get(output->result, "results"), i, row)
		output_row(output, row, err);
}

static int run(const struct command *command, char **argv)
{
	struct doctor_args args = { 0 };
	struct error err = { 0 };
	bool must_exit = false;

	if (parse(command, argv, &args, &err))
		return command_finish(&err);
	json_t *result = args.output.result;

	if (args.destination.host) {
		client_run(&args.plan, &args.destination, &(struct observer){ .row = hold_row }, result,
			   &must_exit, &err);
	} else {
		json_array_append_new(json_object_get(result, "ends"), machine_to_json());
		doctor_alone(&args.plan.settings, json_object_get(result, "results"), &must_exit, &err);
	}
	show_rows(&args.output, &err);
	int status = output_close(&args.output, &err);

	if (must_exit)
		_exit(status);
	return status;
}

const struct command doctor_command = { "doctor", "[HOST]",
					"Find what is misconfigured, here and on the way to HOST", run };
