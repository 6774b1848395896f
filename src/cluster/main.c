/* SPDX-License-Identifier: BSD-2-Clause */
/* rdmameter-cluster, which `rdmameter cluster` executes. It starts the ranks, or is one: rank 0 runs the
 * test. */
#include "cluster/coordinator.h"
#include "cluster/handover.h"
#include "cluster/launcher.h"
#include "cluster/mpi.h"
#include "cluster/reach.h"
#include "cluster/srun.h"
#include "cluster/sweep.h"
#include "host/process.h"
#include "host/spool.h"
#include "result/result.h"
#include "util/text.h"

#include <string.h>
#include <unistd.h>

#define LINE_NS (5 * SECOND)
#define JUDGING_NS_PER_RANK (10 * MILLISECOND) /* rank 0 is silent while it judges and saves a matrix */

struct root_rank {
	struct coordinator coordinator;
	struct handover handover;
	bool on_terminal, drawn;
	uint64_t line_ns;
};

static int measure(void *context, const struct link_turn *turn, struct link_reading *readings,
		   struct error *err)
{
	return coordinator_measure(&((struct root_rank *)context)->coordinator, turn, readings, err);
}

/* Launchers pass standard error through a pipe, so there it is a line now and then. */
static void show_progress(void *context, const json_t *row, uint32_t turn, uint32_t turns)
{
	struct root_rank *root = context;

	spool_drain();
	if (root->drawn)
		fputs("\r\033[K", stderr);
	root->drawn = row && root->on_terminal;
	if (!row || (!root->on_terminal && rdmm_monotonic_ns() < root->line_ns))
		return;
	root->line_ns = rdmm_monotonic_ns() + LINE_NS;
	char *text = FORMAT("rdmameter: %s %s %s", text_at(row, "step"), text_at(row, "op"),
			    show_bytes((uint64_t)number_at(row, "size_bytes")).text);

	if (root->coordinator.layout.rail_count > 1)
		text_append(text, FORMAT_BYTES, " on rail %.0f",
			    number_at(json_object_get(row, "params"), "rail"));
	if (turn < turns)
		text_append(text, FORMAT_BYTES, ": turn %u of %u", turn + 1, turns);
	else
		text_append(text, FORMAT_BYTES, ": retest %u of the suspects", turn - turns + 1);
	fprintf(stderr, "%s%s", text, root->on_terminal ? "" : "\n");
}

static int run_test(struct root_rank *root, struct rank *rank, struct cluster_request *request, char **argv)
{
	struct error err = { 0 };

	if (output_open(&request->output, &cluster_view, argv, &err))
		return command_finish(&err);
	reach_name_left_out(root->handover.left_out, request->output.result);
	if (coordinator_open(&root->coordinator, rank, request, &err) == 0)
		sweep_run(request, &root->coordinator.layout,
			  &(struct link_runner){ measure, show_progress, root }, &err);
	int status = output_close(&request->output, &err);

	coordinator_close(&root->coordinator);
	return status;
}

static _Noreturn void run_root(struct rank *rank, struct cluster_request *request, char **argv)
{
	struct root_rank root = { .line_ns = rdmm_monotonic_ns() + LINE_NS };
	struct error err = { 0 };

	if (handover_is_offered() && handover_take(&root.handover, &err))
		mpi_exit(command_finish(&err), true);
	root.on_terminal = isatty(STDERR_FILENO) && !request->output.verbose;
	int status = run_test(&root, rank, request, argv);

	for (int other = 1; other < rank->count; other++)
		mpi_send(other, "bye", NULL);
	rank_close(rank);
	if (handover_is_offered())
		handover_return(&root.handover, status);
	else if (srun_started_us())
		srun_return(status);
	else
		mpi_exit(status, root.coordinator.lost_any);
	/* The command has the status, and ends the launcher if that waits for a rank that is missing. */
	mpi_exit(EXIT_DONE, false);
}

/* The job's status is rank 0's. The others stay after a signal, as a launcher kills all once one goes. */
static _Noreturn void run_other_rank(struct rank *rank)
{
	uint64_t silence_limit_ns =
		RANK_SILENT_TIMEOUTS * rank->supervisor.timeout_ns + rank->count * JUDGING_NS_PER_RANK;
	uint64_t heard_ns = rank_awake_ns(rank), now_ns;
	bool bye = false;

	while (!bye && (now_ns = rank_awake_ns(rank)) - heard_ns < silence_limit_ns) {
		json_auto_t *message = rank_poll(rank, now_ns + SECOND, &(int){ 0 });

		bye = message_is(message, "bye");
		if (message)
			heard_ns = rank_awake_ns(rank);
	}
	rank_close(rank);
	if (!bye)
		fprintf(stderr, "rdmameter: error: rank %d has not heard from rank 0 for %s\n", rank->number,
			show_ns((double)silence_limit_ns).text);
	mpi_exit(bye ? EXIT_DONE : EXIT_FAILED, !bye);
}

int main(int argc, char **argv)
{
	static struct cluster_request request;
	static struct rank rank;
	struct error err = { 0 };

	process_begin();
	if (argc == 3 && strcmp(argv[1], REACH_OPTION) == 0)
		return reach_answer(argv[2]);
	if (argc < 2)
		error_set(&err, "usage", NULL, "this program is for 'rdmameter cluster' to run");
	if (error_held(&err) || cluster_parse(&cluster_command, argv, &request, &err))
		return command_finish(&err);
	if (request.output.verbose)
		rdmm_log_enable("all");
	if (!cluster_rank())
		return launcher_run(&request, argv);
	if (srun_started_us())
		srun_take_signals();
	if (rank_open(&rank, &request, &err))
		return command_finish(&err);
	if (rank.number == 0)
		run_root(&rank, &request, argv);
	run_other_rank(&rank);
}
