/* SPDX-License-Identifier: BSD-2-Clause */
/* The command trace. */
#include "cli/output.h"
#include "cli/trace/launch.h"
#include "cli/trace/ports.h"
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
	bool log, wait_all;
	uint64_t stamp_every, timeline_events, hang_after_ns;
	const char *timeline;
	struct saved_file timeline_file;
	struct settings settings; /* for the clock */
};

struct trace_run {
	struct trace_options options;
	struct output output;
	struct recording recording;
	struct hang_watch watch;
	json_t *ports; /* their counters at the start */
	json_t *blank; /* the result before anything was added */
};

#define AT(field) .offset = offsetof(struct trace_options, field)

/* clang-format off */
static const struct option_row trace_options[] = {
	{ "log", OPTION_FLAG, AT(log), .help = "Print each control call as a log line; !!! marks a stall" },
	{ "stamp-every", OPTION_NUMBER, AT(stamp_every), .min = 1, .max = 1000000, .preset = "1", .value = "N",
	  .help = "Time one data-path call in N, and still count them all" },
	{ "hang-after", OPTION_NUMBER, AT(hang_after_ns), UNIT_NS, 10 * MILLISECOND, 86400 * SECOND, .preset = "10s",
	  .value = "TIME", .help = "Name a QP whose work has been outstanding for this long, and save --output" },
	{ "wait-all", OPTION_FLAG, AT(wait_all), .help = "Also wait for the processes that outlive the command" },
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
	shm_offset_t tables =
		shm && shm->extra ? stats_shm_allocate(shm, shm, sizeof(struct trace_tables)) : 0;

	if (!tables)
		return fail(err, "memory", "check 'ulimit -v' and 'ulimit -f', or lower --timeline-events",
			    "cannot make the memory that is shared with the command: %m");
	struct trace_head *head = shm_at(shm, shm->extra);

	*head = (struct trace_head){ options->stamp_every, options->log, .ring_events = ring_events,
				     .tables = tables };
	recording->shm = shm;
	recording->head = head;
	recording->tables = shm_at(shm, tables);
	return fd;
}

static json_t *count_or_null(int count, int least)
{
	return count < least ? json_null() : json_integer(count);
}

static json_t *describe_run(const struct trace_run *run)
{
	const struct recording *recording = &run->recording;
	json_t *facts = json_pack(
		"{so so so sI sI so so so so}", "exit_status",
		count_or_null(recording->running ? -1 : recording->status, 0), "signal",
		count_or_null(recording->signal, 1), "seconds",
		figure(recording_seconds(recording, recording->ended_ticks)), "stamp_every",
		(json_int_t)run->options.stamp_every, "began_unix_us", (json_int_t)recording->began_unix_us,
		"rank", count_or_null(recording->place.rank, 0), "ranks",
		count_or_null(recording->place.ranks, 1), "job", text_to_json(recording->place.id), "pauses",
		hangs_pauses_to_json(&run->watch));

	if (recording->running)
		json_object_set_new(facts, "running", json_true());
	if (run->options.timeline) {
		uint64_t kept = timeline_kept(recording);

		object_add(facts, "{s{sI sI} so}", "timeline", "events", (json_int_t)kept, "dropped",
			   (json_int_t)(recording->head->events - kept), "timeline_file",
			   text_to_json(run->options.timeline_file.path));
	}
	return facts;
}

static void fill_result(const struct trace_run *run, json_t *result)
{
	const struct recording *recording = &run->recording;
	json_t *end = machine_to_json();

	json_object_set_new(end, "clock", clock_to_json(&recording->shm->clock));
	if (recording->place.rank >= 0)
		json_object_set_new(end, "rank", json_integer(recording->place.rank));
	append_at(result, "ends", end);
	json_object_set_new(result, "trace", describe_run(run));
	trace_collect(recording, &run->watch, run->ports, result);
}

static void print_so_far(const struct trace_run *run, const json_t *result)
{
	if (run->output.format == &json_format) {
		json_write_document(stderr, result);
	} else {
		trace_view.closing(stderr, result);
		for_each_at(warning, result, "warnings")
			text_problem(stderr, "warning", warning);
	}
}

/* A job that hangs is often killed outright, so its files are saved while it still runs. */
static void report_so_far(const struct trace_run *run, bool asked)
{
	const struct trace_options *options = &run->options;
	bool saves = output_has_checkpoints(&run->output);
	struct error unsaved = { 0 };

	if (!asked && !saves)
		return;
	json_auto_t *result = json_deep_copy(run->blank);

	json_object_set_new(result, "partial", json_true());
	fill_result(run, result);
	if (asked && options->timeline && !options->timeline_file.in_place)
		file_save(&options->timeline_file, timeline_write, &run->recording, &unsaved);
	if (saves)
		file_save(&run->output.file, json_write_document, result, &unsaved);
	if (asked)
		print_so_far(run, result);
	if (error_held(&unsaved))
		fprintf(stderr, "rdmameter: warning: %s\n", unsaved.message);
	fflush(stderr);
}

static void look(void *context, int signal)
{
	struct trace_run *run = context;

	if (!run->recording.running)
		return;
	recording_advance(&run->recording);
	/* mpirun and Slurm send SIGCONT before they end a job, and mpirun may leave no time after SIGTERM. */
	if (hangs_look(&run->watch, &run->recording, signal == SIGCONT) || signal)
		report_so_far(run, signal == REPORT_SIGNAL);
}

static void report(struct trace_run *run, struct error *err)
{
	fill_result(run, run->output.result);
	if (run->options.timeline)
		file_save(&run->options.timeline_file, timeline_write, &run->recording, err);
	for_each_row(row, run->output.result)
		if (output_row(&run->output, row, err))
			return;
}

static void trace(struct trace_run *run, char **words, struct error *err)
{
	static char buffer[64 * KIB];
	uint64_t hang_after_ns = run->options.hang_after_ns;
	struct trace_launch launch = { words,
				       open_stats_shm(&run->options, &run->recording, err),
				       run->options.wait_all,
				       MIN(hang_after_ns / 4, SECOND),
				       look,
				       run };
	json_auto_t *machine = machine_to_json();

	/* A report in one write is not interleaved with those of other ranks. */
	setvbuf(stderr, buffer, _IOFBF, sizeof buffer);
	TEXT_COPY(run->recording.host, text_at(machine, "host"));
	run->recording.place = job_place();
	run->watch.limit_seconds = (double)hang_after_ns / 1e9;
	run->watch.out = run->output.format == &json_format ? NULL : stderr;
	run->blank = json_deep_copy(run->output.result);
	run->ports = ports_read();
	if (launch.shm_fd >= 0 && trace_launch(&launch, &run->recording, err) == 0)
		report(run, err);
	json_decref(run->blank);
	json_decref(run->ports);
	free(run->watch.qps);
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
	struct trace_run run = { .recording.status = EXIT_TRACE_FAILED };
	const struct option_group groups[] = { { "Options", trace_options, &run.options },
					       { NULL, clock_options, &run.options.settings },
					       { "The report, which goes to standard error", output_options,
						 &run.output },
					       { 0 } };
	struct error err = { 0 };
	char **words;

	if (parse(command, argv, groups, &words, &err) || output_open(&run.output, &trace_view, argv, &err) ||
	    prepare_timeline(&run.options, &run.output, &err)) {
		command_finish(&err);
		return EXIT_TRACE_FAILED;
	}
	run.output.stream = stderr;
	run.options.log |= run.output.verbose;
	trace(&run, words, &err);
	return exit_status(run.recording.status, output_close(&run.output, &err));
}

const struct command trace_command = { "trace", "-- COMMAND", "Time the RDMA calls of any program", run };
