/* SPDX-License-Identifier: BSD-2-Clause */
/* The command trace. */
#include "cli/output.h"
#include "cli/trace/launch.h"
#include "cli/trace/rows.h"
#include "cli/trace/timeline.h"
#include "config/settings.h"
#include "host/clockcheck.h"
#include "host/machine.h"
#include "result/result.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct trace_options {
	bool log;
	uint64_t stamp_every, timeline_events;
	const char *timeline;
	struct saved_file timeline_file;
	struct settings settings; /* for the clock */
};

#define AT(field) .offset = offsetof(struct trace_options, field)

/* clang-format off */
static const struct option_row trace_options[] = {
	{ "log", OPTION_FLAG, AT(log), .help = "Print each control call as a log line; !!! marks a stall" },
	{ "stamp-every", OPTION_NUMBER, AT(stamp_every), .min = 1, .max = 1000000, .preset = "1", .value = "N",
	  .help = "Time one data-path call in N, and still count them all" },
	{ "timeline", OPTION_TEXT, AT(timeline), .value = "FILE",
	  .help = "Save the latest events for Perfetto; %h, %p, %r and - as in --output" },
	{ "timeline-events", OPTION_NUMBER, AT(timeline_events), .min = 1, .max = 10000000, .preset = "200k",
	  .value = "N", .help = "How many events the timeline keeps" },
	{ 0 },
};
/* clang-format on */

static bool takes_a_value(const struct option_group *groups, const char *word)
{
	for (; word[1] == '-' && groups->table; groups++) {
		const struct option_row *option = option_find(groups->table, word + 2);

		if (option)
			return option->kind != OPTION_FLAG;
	}
	return false;
}

/* Our options end at "--" or at the first other word, and all that follows is the command's. */
static int parse(const struct command *command, char **argv, const struct option_group *groups, char ***words,
		 struct error *err)
{
	char **end = argv + 2;

	while (*end && **end == '-' && (*end)[1] && strcmp(*end, "--") != 0)
		end += takes_a_value(groups, *end) && end[1] ? 2 : 1;
	char *first = *end;

	*end = NULL;
	int rc = command_parse(command, argv, groups, &(struct texts){ 0 }, 0, err);

	*end = first;
	*words = end + (first && strcmp(first, "--") == 0);
	if (!rc && !**words)
		return fail(err, "usage", "for example: rdmameter trace -- ib_read_lat",
			    "trace needs a command");
	return rc;
}

/* The file has no name to be left behind, and the command does not inherit it. */
static int open_stats_shm(const struct trace_options *options, struct recording *recording, struct error *err)
{
	uint64_t ring_events = options->timeline ? options->timeline_events : 0;
	struct rdmm_clock clock;

	if (clock_open(&clock, options->settings.clock, err))
		return -1;
	int fd = memfd_create(STATS_SHM_FILE, MFD_CLOEXEC);
	struct stats_shm *shm = fd < 0 ? NULL : stats_shm_create(fd, &clock);

	if (shm)
		shm->extra = stats_shm_allocate(
			shm, shm, sizeof(struct trace_head) + ring_events * sizeof(struct trace_event));
	if (!shm || !shm->extra)
		return fail(err, "memory", "check 'ulimit -v' and 'ulimit -f', or lower --timeline-events",
			    "cannot make the memory that is shared with the command: %m");
	struct trace_head *head = shm_at(shm, shm->extra);

	*head = (struct trace_head){ options->stamp_every, options->log, .ring_events = ring_events };
	recording->shm = shm;
	recording->head = head;
	return fd;
}

static json_t *describe_run(const struct recording *recording, const struct trace_options *options)
{
	double seconds = (double)(recording->ended_ticks - recording->began_ticks) * recording->tick_ns / 1e9;
	json_t *run = json_pack("{si so so sI}", "exit_status", recording->status, "signal",
				recording->signal ? json_integer(recording->signal) : json_null(), "seconds",
				figure(seconds), "stamp_every", (json_int_t)options->stamp_every);

	if (options->timeline) {
		uint64_t kept = timeline_kept(recording);

		json_object_set_new(run, "timeline",
				    json_pack("{sI sI}", "events", (json_int_t)kept, "dropped",
					      (json_int_t)(recording->head->events - kept)));
	}
	return run;
}

static int report(struct recording *recording, const struct trace_options *options, struct output *output,
		  struct error *err)
{
	json_t *result = output->result, *end = machine_to_json(), *row;
	size_t i;

	recording->tick_ns = rdmm_clock_tick_ns(&recording->shm->clock);
	json_object_set_new(end, "clock", clock_to_json(&recording->shm->clock));
	json_array_append_new(json_object_get(result, "ends"), end);
	json_object_set_new(result, "trace", describe_run(recording, options));
	trace_collect(recording, result);
	if (options->timeline)
		file_save(&options->timeline_file, timeline_write, recording, err);
	/* A report in one write is not interleaved with those of other ranks. */
	static char buffer[64 * KIB];

	setvbuf(stderr, buffer, _IOFBF, sizeof buffer);
	json_array_foreach(json_object_get(result, "results"), i, row)
		if (output_row(output, row, err))
			return -1;
	return 0;
}

static int prepare_timeline(struct trace_options *options, const struct output *output, struct error *err)
{
	if (!options->timeline)
		return 0;
	if (file_prepare(&options->timeline_file, "--timeline", options->timeline, err))
		return -1;
	if (output->pattern && file_same(&output->file, &options->timeline_file))
		return fail(err, "usage", "give each a file of its own",
			    "--output and --timeline are one file");
	return file_check_kind(&options->timeline_file, "--timeline", TIMELINE_OPENING, err);
}

static int exit_status(int traced, int ours)
{
	if (traced)
		return traced;
	return ours == EXIT_DONE || ours == EXIT_VERDICT || ours == EXIT_NOT_JUDGED ? ours
										    : EXIT_TRACE_FAILED;
}

static int run(const struct command *command, char **argv)
{
	struct trace_options options = { 0 };
	struct output output = { 0 };
	const struct option_group groups[] = { { "Options", trace_options, &options },
					       { NULL, clock_options, &options.settings },
					       { "The report, which goes to standard error", output_options,
						 &output },
					       { 0 } };
	struct recording recording = { .status = EXIT_TRACE_FAILED };
	struct error err = { 0 };
	char **words;

	if (parse(command, argv, groups, &words, &err) || output_open(&output, &trace_view, argv, &err) ||
	    prepare_timeline(&options, &output, &err)) {
		command_finish(&err);
		return EXIT_TRACE_FAILED;
	}
	output.stream = stderr;
	options.log |= output.verbose;
	int fd = open_stats_shm(&options, &recording, &err);

	if (fd >= 0 && trace_launch(words, fd, &recording, &err) == 0)
		report(&recording, &options, &output, &err);
	return exit_status(recording.status, output_close(&output, &err));
}

const struct command trace_command = { "trace", "-- COMMAND", "Time the RDMA calls of any program", run };
