/* SPDX-License-Identifier: BSD-2-Clause */
/* The command doctor. */
#include "measure/doctor.h"
#include "cli/output.h"
#include "host/machine.h"
#include "host/path.h"
#include "measure/client.h"
#include "util/text.h"

#include <unistd.h>

struct doctor_args {
	struct plan plan;
	struct destination destination;
	struct output output;
};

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
		{ "The far end", destination_options, &args->destination },
		{ NULL, timeout_options, settings },
		{ "The path", path_options, settings, OPTION_DOCTOR },
		{ "Clock", clock_options, settings },
		{ "Output", output_options, &args->output },
		{ 0 },
	};
	struct texts hosts;

	settings_preset(settings);
	if (command_parse(command, argv, groups, &hosts, 1, err))
		return -1;
	args->destination.host = hosts.count ? hosts.item[0] : NULL;
	args->plan.trials[args->plan.trial_count++] = (struct trial){ .kind = TRIAL_DOCTOR };
	if (rails_named(settings) > 1)
		return fail(err, "usage", "leave the device out to check every port, and probe one at a time",
			    "doctor takes one device, not a list");
	if (destination_check(&args->destination, err) || settings_check(settings, err) ||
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

	json_array_foreach(json_object_get(output->result, "results"), i, row) {
		if (*text_at(row, "kind"))
			json_array_append_new(json_object_get(output->result, "findings"),
					      json_pack("{ss ss so sO}", "kind", text_at(row, "kind"),
							"message", text_at(row, "message"), "remedy",
							text_to_json(text_at(row, "remedy")), "hosts",
							json_object_get(row, "hosts")));
		output_row(output, row, err);
	}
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
