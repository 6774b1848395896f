/* SPDX-License-Identifier: BSD-2-Clause */
/* rdmameter-cluster, which `rdmameter cluster` executes: rank 0 runs the test, and the others follow. */
#include "cluster/coordinator.h"
#include "cluster/mpi.h"
#include "host/process.h"
#include "host/spool.h"
#include "report/cluster.h"
#include "result/result.h"
#include "util/text.h"

#include <unistd.h>

#define LINE_NS (5 * SECOND)
#define LAYOUT_NS_PER_RANK (10 * MILLISECOND) /* rank 0 is silent while it judges and saves a matrix */

struct lead {
	struct coordinator coordinator;
	bool on_terminal, drawn;
	uint64_t line_ns;
};

static int measure(void *context, const struct turn *turn, struct link_reading *readings, struct error *err)
{
	return coordinator_measure(&((struct lead *)context)->coordinator, turn, readings, err);
}

/* Launchers pass standard error through a pipe, so there it is a line now and then. */
static void show_progress(void *context, const json_t *row, uint32_t turn, uint32_t turns)
{
	struct lead *lead = context;

	spool_drain();
	if (lead->drawn)
		fputs("\r\033[K", stderr);
	lead->drawn = row && lead->on_terminal;
	if (!row || (!lead->on_terminal && rdmm_monotonic_ns() < lead->line_ns))
		return;
	lead->line_ns = rdmm_monotonic_ns() + LINE_NS;
	char text[160] = "";

	text_append(text, sizeof text, "rdmameter: %s %s %s", text_at(row, "step"), text_at(row, "op"),
		    show_bytes((uint64_t)number_at(row, "size_bytes")).text);
	if (lead->coordinator.roster.rail_count > 1)
		text_append(text, sizeof text, " on rail %.0f",
			    number_at(json_object_get(row, "params"), "rail"));
	if (turn < turns)
		text_append(text, sizeof text, ": turn %u of %u", turn + 1, turns);
	else
		text_append(text, sizeof text, ": retest %u of the suspects", turn - turns + 1);
	fprintf(stderr, "%s%s", text, lead->on_terminal ? "" : "\n");
}

static void say_bye(const struct rank *rank)
{
	for (int other = 1; other < rank->count; other++)
		mpi_send(other, "bye", NULL);
}

static int run_test(struct lead *lead, struct rank *rank, struct cluster_request *request)
{
	struct error err = { 0 };

	if (coordinator_open(&lead->coordinator, rank, request, &err) == 0)
		sweep_run(request, &lead->coordinator.roster,
			  &(struct link_runner){ measure, show_progress, lead }, &err);
	int status = output_close(&request->output, &err);

	coordinator_close(&lead->coordinator);
	return status;
}

static _Noreturn void lead(struct rank *rank, struct cluster_request *request, char **argv)
{
	uint64_t now_ns = rdmm_monotonic_ns();
	struct lead lead = { .on_terminal = isatty(STDERR_FILENO) && !request->output.verbose,
			     .line_ns = now_ns + LINE_NS };
	struct error err = { 0 };
	int status = output_open(&request->output, &cluster_view, argv, &err)
			     ? command_finish(&err)
			     : run_test(&lead, rank, request);

	say_bye(rank);
	rank_close(rank);
	mpi_exit(status, lead.coordinator.lost_any);
}

/* The job's status is rank 0's. The others stay even after a signal, since a launcher kills all once one
 * goes. */
static _Noreturn void follow(struct rank *rank)
{
	uint64_t patience_ns =
		RANK_SILENT_TIMEOUTS * rank->supervisor.timeout_ns + rank->count * LAYOUT_NS_PER_RANK;
	uint64_t heard_ns = rank_awake_ns(rank), now_ns;
	bool bye = false;

	while (!bye && (now_ns = rank_awake_ns(rank)) - heard_ns < patience_ns) {
		json_t *message = rank_attend(rank, now_ns + SECOND, &(int){ 0 });

		bye = message_is(message, "bye");
		if (message)
			heard_ns = rank_awake_ns(rank);
		json_decref(message);
	}
	rank_close(rank);
	if (!bye)
		fprintf(stderr, "rdmameter: error: rank %d has not heard from rank 0 for %s\n", rank->number,
			show_ns((double)patience_ns).text);
	mpi_exit(bye ? EXIT_DONE : EXIT_FAILED, !bye);
}

int main(int argc, char **argv)
{
	static struct cluster_request request;
	static struct rank rank;
	struct error err = { 0 };

	process_begin();
	if (argc < 2)
		error_set(&err, "usage", NULL, "this program is for 'rdmameter cluster' to run");
	if (error_held(&err) || cluster_parse(&cluster_command, argv, &request, &err))
		return command_finish(&err);
	if (request.output.verbose)
		rdmm_log_enable("all");
	if (rank_open(&rank, &request, &err))
		return command_finish(&err);
	if (rank.number == 0)
		lead(&rank, &request, argv);
	follow(&rank);
}
