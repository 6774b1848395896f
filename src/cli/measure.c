/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands survey, lat, bw and connect. */
#include "cli/observer.h"
#include "report/sweep.h"

#include <unistd.h>

struct measurement {
	struct plan plan;
	struct destination destination;
	struct output output;
};

static const struct option_row no_options[] = { { 0 } };

static int make_plan(const struct command *command, struct plan *plan, struct conn_lists *lists,
		     struct error *err)
{
	if (command == &connect_command)
		return plan_connect(plan, lists, err);
	if (command == &survey_command)
		return plan_survey(plan, err);
	return plan_sweep(plan, command == &lat_command ? TEST_LAT : TEST_BW, err);
}

static int parse(const struct command *command, char **argv, struct measurement *m, struct error *err)
{
	struct settings *settings = &m->plan.settings;
	bool lat = command == &lat_command, bw = command == &bw_command,
	     connect = command == &connect_command;
	unsigned only = connect ? OPTION_CONNECT : 0;
	struct grid *grid = lat || bw ? &m->plan.grid : NULL;
	struct conn_lists lists;
	struct texts hosts;
	const struct option_group groups[] = {
		{ "What to measure", connect ? connect_list_options : no_options, &lists },
		{ NULL, lat || bw || connect ? work_options : no_options, settings, only },
		{ NULL, length_options, settings, only },
		{ NULL, lat ? latency_options : no_options, settings },
		{ NULL, bw ? bandwidth_options : no_options, settings, .grid = grid },
		{ NULL, lat || bw ? workload_options : no_options, settings, .grid = grid },
		{ "The far end", destination_options, &m->destination },
		{ NULL, timeout_options, settings },
		{ "The path", path_options, settings, only, grid },
		{ "Queue pairs", queue_options, settings, only, grid },
		{ connect ? "CPUs and clock" : "CPUs, memory and clock", placement_options, settings, only,
		  grid },
		{ NULL, clock_options, settings },
		{ lat || bw ? "Tuning" : NULL, lat || bw ? tuning_options : no_options, settings },
		{ "Output", output_options, &m->output },
		{ NULL, lat ? histogram_options : no_options, &m->output },
		{ 0 },
	};

	settings_preset(settings);
	if (command_parse(command, argv, groups, &hosts, 1, err))
		return -1;
	settings->judged = m->output.expect.count;
	m->destination.host = hosts.count ? hosts.item[0] : NULL;
	if (destination_check(&m->destination, err))
		return -1;
	return make_plan(command, &m->plan, &lists, err);
}

static int measure(const struct command *command, char **argv)
{
	struct measurement m = { 0 };
	struct error err = { 0 };
	bool must_exit = false;

	if (parse(command, argv, &m, &err) || output_open(&m.output, command->view, argv, &err))
		return command_finish(&err);
	struct progress_line line;
	struct observer observer = observer_for(&m.output, &line);

	client_run(&m.plan, &m.destination, &observer, m.output.result, &must_exit, &err);
	progress_line_clear(&line);
	if (grid_size(&m.plan.grid) > 1)
		json_object_set_new(m.output.result, "sweeps", sweeps_summarise(m.output.result));
	int status = output_close(&m.output, &err);

	if (must_exit)
		_exit(status);
	return status;
}

const struct command survey_command = { "survey", "[HOST]",
					"Every operation, latency and bandwidth, in about ten seconds",
					measure, &survey_view };
const struct command lat_command = { "lat", "[HOST]", "Latency; by default of 8-byte sends, for a second",
				     measure, &latency_view };
const struct command bw_command = { "bw", "[HOST]",
				    "Bandwidth and message rate; by default of 64 KiB writes, for a second",
				    measure, &bandwidth_view };
const struct command connect_command = { "connect", "[HOST]",
					 "Each step of setting up and tearing down connections", measure,
					 &connect_view };
