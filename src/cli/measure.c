/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands survey, lat, bw and connect. */
#include "cli/output.h"
#include "cli/pick.h"
#include "measure/client.h"
#include "report/connect.h"

#include <poll.h>
#include <unistd.h>

struct measurement {
	struct plan plan;
	struct destination destination;
	struct output output;
	bool on_terminal, drawn;
};

/* Not after Ctrl-S, when a write would hold up the run. */
static bool terminal_is_ready(void)
{
	return poll(&(struct pollfd){ STDERR_FILENO, POLLOUT, 0 }, 1, 0) > 0;
}

static void clear_progress(struct measurement *m)
{
	if (!m->drawn || !terminal_is_ready())
		return;
	fputs("\r\033[K", stderr);
	m->drawn = false;
}

static void show_progress(void *context, const struct progress *progress)
{
	struct measurement *m = context;

	if (!m->on_terminal || (!progress->flow && !progress->trial) || !terminal_is_ready())
		return;
	clear_progress(m);
	fprintf(stderr, "[%llu/%llu] ", (unsigned long long)progress->row + 1,
		(unsigned long long)progress->rows);
	if (progress->flow)
		fprintf(stderr, "%s %s %s", test_names[progress->flow->test], op_names[progress->flow->op],
			show_bytes(progress->flow->size_bytes).text);
	else
		fputs(trial_names[progress->trial->kind], stderr);
	if (progress->elapsed_ns >= SECOND)
		fprintf(stderr, ", %llu s", progress->elapsed_ns / SECOND);
	if (progress->fraction >= 0)
		fprintf(stderr, ", %.0f%%", 100 * progress->fraction);
	m->drawn = true;
}

static int show_row(void *context, const json_t *row, struct error *err)
{
	struct measurement *m = context;

	clear_progress(m);
	return output_row(&m->output, row, err);
}

static void checkpoint(void *context, json_t *running)
{
	struct measurement *m = context;

	output_checkpoint(&m->output, running);
}

static const struct option_row no_options[] = { { 0 } };

static int read_arguments(const struct command *command, char **argv, const struct option_group *groups,
			  struct measurement *m, struct error *err)
{
	struct texts hosts;

	settings_preset(&m->plan.settings);
	if (command_parse(command, argv, groups, &hosts, 1, err))
		return -1;
	m->plan.settings.judged = m->output.expect.count;
	m->destination.host = hosts.count ? hosts.item[0] : NULL;
	return destination_check(&m->destination, err);
}

static int parse_flows(const struct command *command, char **argv, struct measurement *m, struct error *err)
{
	struct settings *settings = &m->plan.settings;
	bool lat = command == &lat_command, bw = command == &bw_command;
	const struct option_group groups[] = {
		{ "What to measure", lat || bw ? work_options : no_options, settings },
		{ NULL, length_options, settings },
		{ NULL,
		  lat  ? latency_options
		  : bw ? bandwidth_options
		       : no_options,
		  settings },
		{ NULL, lat || bw ? workload_options : no_options, settings },
		{ "The far end", destination_options, &m->destination },
		{ NULL, timeout_options, settings },
		{ "The path", path_options, settings },
		{ "Queues", queue_options, settings },
		{ "Processors, memory and clock", placement_options, settings },
		{ NULL, clock_options, settings },
		{ "Output", output_options, &m->output },
		{ NULL, lat ? histogram_options : no_options, &m->output },
		{ 0 },
	};

	if (read_arguments(command, argv, groups, m, err) ||
	    (lat || bw ? plan_sweep(&m->plan, lat ? TEST_LAT : TEST_BW, err) : plan_survey(&m->plan, err)))
		return -1;
	return output_open(&m->output, lat ? &latency_view : bw ? &bandwidth_view : &survey_view, argv, err);
}

static int parse_connect(const struct command *command, char **argv, struct measurement *m, struct error *err)
{
	struct settings *settings = &m->plan.settings;
	struct picked repeat = options_pick(work_options, "repeat"),
		      path = options_pick(path_options, "device peer-device interface gid peer-gid tclass"),
		      queues = options_pick(queue_options, "qp-timeout retries"),
		      placement = options_pick(placement_options, "threads cpu peer-cpu");
	struct connecting_lists lists;
	const struct option_group groups[] = {
		{ "What to measure", connecting_list_options, &lists },
		{ NULL, repeat.table, settings },
		{ "The far end", destination_options, &m->destination },
		{ NULL, timeout_options, settings },
		{ "The path", path.table, settings },
		{ NULL, queues.table, settings },
		{ "Processors and clock", placement.table, settings },
		{ NULL, clock_options, settings },
		{ "Output", output_options, &m->output },
		{ 0 },
	};

	if (read_arguments(command, argv, groups, m, err) || plan_connect(&m->plan, &lists, err))
		return -1;
	return output_open(&m->output, &connect_view, argv, err);
}

static int measure(const struct command *command, char **argv)
{
	struct measurement m = { 0 };
	struct error err = { 0 };
	bool must_exit = false;

	if ((command == &connect_command ? parse_connect : parse_flows)(command, argv, &m, &err))
		return command_finish(&err);
	m.on_terminal = isatty(STDERR_FILENO) && !m.output.verbose;
	struct observer observer = { show_row, show_progress, m.on_terminal, &m };

	if (output_has_checkpoints(&m.output))
		observer.checkpoint = checkpoint;
	client_run(&m.plan, &m.destination, &observer, m.output.result, &must_exit, &err);
	clear_progress(&m);
	int status = output_close(&m.output, &err);

	if (must_exit)
		_exit(status);
	return status;
}

const struct command survey_command = { "survey", "[HOST]",
					"Every operation, latency and bandwidth, in about ten seconds",
					measure };
const struct command lat_command = { "lat", "[HOST]", "Latency; by default of 8-byte sends, for a second",
				     measure };
const struct command bw_command = { "bw", "[HOST]",
				    "Bandwidth and message rate; by default of 64 KiB writes, for a second",
				    measure };
const struct command connect_command = { "connect", "[HOST]",
					 "Each step of setting up and tearing down connections", measure };
