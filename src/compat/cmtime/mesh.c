/* SPDX-License-Identifier: BSD-2-Clause */
/* cmtime with the rounds, steps and table that it has from rdma-core 59 on. */
#include "compat/cmtime/modes.h"
#include "compat/cmtime/round.h"
#include "engine/threads.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WAIT_MS = 10, STARTS_PER_POLL = 32 };
#define BARRIER_NS (70 * SECOND) /* a stock listener waits a minute for a lost disconnection */
#define BARRIER_NS_PER_CONNECTION (20 * MILLISECOND)

static const char *const row_labels[ROW_COUNT] = {
	"full connect", "create id", "bind addr",   "resolve addr", "resolve route", "create qp",
	"init qp attr", "init qp",   "rtr qp attr", "rtr qp",	    "rts qp attr",   "rts qp",
	"cm connect",	"establish", "disconnect",  "destroy id",   "destroy qp",
};

/* Every connection finishes a stage before any begins the next. */
static const struct mesh_stage {
	enum cmtime_row step;
	const char *connector_says, *listener_says; /* a listener takes no part if that is NULL */
	bool barrier;				    /* follows it */
} stages[] = {
	{ ROW_CREATE_ID, "Creating IDs" },
	{ ROW_BIND_ADDR, "Binding addresses" },
	{ ROW_RESOLVE_ADDR, "Resolving addresses" },
	{ ROW_RESOLVE_ROUTE, "Resolving routes" },
	{ ROW_CREATE_QP, "Creating QPs" },
	{ ROW_INIT, "Modify QPs to INIT", NULL, true },
	{ ROW_CONNECT, "Connecting", "Accepting", true },
	{ ROW_DISCONNECT, "Disconnecting", "Disconnecting", true },
	{ ROW_DESTROY_QP, "Destroying QPs", "" },
	{ ROW_DESTROY_ID, "Destroying IDs", "" },
};

struct mesh {
	const struct round_driver *driver;
	struct peers peers;
	struct cmtime_round round;
	struct sockaddr_storage root;
	struct peer_record ours;
	unsigned partners; /* the processes of the other role */

	enum cmtime_row step;
	_Atomic uint32_t started;
	_Atomic bool quitting;
	_Atomic uint64_t ended_ns;
	struct error errors[LIST_MAX]; /* of each thread */
};

static int take_step(struct mesh *mesh, struct error *err)
{
	struct cmtime_round *round = &mesh->round;
	bool awaits = mesh->step == ROW_RESOLVE_ADDR || mesh->step == ROW_RESOLVE_ROUTE ||
		      mesh->step == ROW_CONNECT;
	uint32_t index;

	while (!mesh->quitting && (index = mesh->started++) < round->count)
		if (mesh->driver->start(round, index, mesh->step, err) ||
		    (awaits && index % STARTS_PER_POLL == 0 && mesh->driver->poll(round, 0, err)))
			return -1;
	/* Without events to come, the last thread to finish ends the step. */
	while (!mesh->quitting && round->finished < round->count && (awaits || round->args->listens))
		if (mesh->driver->poll(round, WAIT_MS, err))
			return -1;
	if (round->finished >= round->count)
		atomic_compare_exchange_strong(&mesh->ended_ns, &(uint64_t){ 0 }, rdmm_monotonic_ns());
	return 0;
}

static int run_thread(void *subject, unsigned index)
{
	return take_step(subject, &((struct mesh *)subject)->errors[index]);
}

static void stop(void *subject, UNUSED bool at_once)
{
	((struct mesh *)subject)->quitting = true;
}

static int run_threads(void *subject, struct error *err)
{
	struct mesh *mesh = subject;
	struct cmtime_round *round = &mesh->round;
	uint64_t began_ns = rdmm_monotonic_ns();

	threads_run(mesh, round->args->threads, run_thread, stop, err);
	round->totals[mesh->step] = (struct span){ round->first_event_ns ?: began_ns, mesh->ended_ns };
	for (unsigned i = 0; i < round->args->threads; i++)
		error_adopt(err, &mesh->errors[i]);
	return error_held(err) ? -1 : 0;
}

static uint64_t progress(void *subject)
{
	const struct mesh *mesh = subject;

	return (uint64_t)mesh->round.finished + mesh->round.admitted + MIN(mesh->started, mesh->round.count);
}

/* After the last barrier the others may leave. */
static int check_peers(void *subject, UNUSED struct pollfd *fds, struct error *err)
{
	const struct mesh *mesh = subject;

	return mesh->step <= ROW_DISCONNECT ? peers_check(&mesh->peers, err) : 0;
}

static int run_stage(struct mesh *mesh, const struct mesh_stage *stage, struct error *err)
{
	struct cmtime_round *round = &mesh->round;
	const char *says = round->args->listens ? stage->listener_says : stage->connector_says;
	bool by_events = round->args->listens && stage->barrier;

	if (!says || !(mesh->driver->rows >> stage->step & 1))
		return 0;
	if (*says)
		printf("\t%s\n", says);
	fflush(stdout);
	mesh->step = stage->step;
	mesh->started = by_events ? round->count : 0;
	mesh->ended_ns = 0;
	round->first_event_ns = 0;
	round->finished = 0;
	struct task task = { row_labels[stage->step], mesh, run_threads, progress, stop, check_peers };

	if (supervise(mesh->peers.supervisor, &task, err) ||
	    supervisor_interrupted(mesh->peers.supervisor, err)) {
		fprintf(stderr, "%s: %u of %u connections finished\n", task.step, round->finished,
			round->count);
		return -1;
	}
	return 0;
}

static int run_round(struct mesh *mesh, uint32_t count, struct error *err)
{
	struct cmtime_round *round = &mesh->round;
	uint64_t most = round->args->count * mesh->peers.count;
	uint64_t wait_ns = BARRIER_NS + mesh->peers.supervisor->timeout_ns +
			   most * (BARRIER_NS_PER_CONNECTION + 4 * round->qp_delay_ns);

	round->count = count;
	round->admitted = 0;
	memset(round->spans, 0, count * sizeof *round->spans);
	memset(round->totals, 0, sizeof round->totals);
	if (peers_barrier(&mesh->peers, ROW_FULL_CONNECT, wait_ns, err))
		return -1;
	for (const struct mesh_stage *stage = stages; stage < stages + ARRAY_SIZE(stages); stage++)
		if (run_stage(mesh, stage, err) ||
		    (stage->barrier && peers_barrier(&mesh->peers, stage->step, wait_ns, err)))
			return -1;
	if (!round->args->listens)
		round->totals[ROW_FULL_CONNECT] = (struct span){ round->totals[ROW_CREATE_ID].began_ns,
								 round->totals[ROW_CONNECT].ended_ns };
	return 0;
}

static void print_row(const struct cmtime_round *round, enum cmtime_row row)
{
	uint64_t total = round->totals[row].ended_ns - round->totals[row].began_ns, sum = 0, most = 0,
		 least = UNSET;

	for (uint32_t i = 0; i < round->count; i++) {
		struct span span = round->spans[i][row];

		if (!span.ended_ns)
			continue;
		sum += row == ROW_FULL_CONNECT ? 0 : span.ended_ns - span.began_ns;
		most = MAX(most, span.ended_ns - span.began_ns);
		least = MIN(least, span.ended_ns - span.began_ns);
	}
	uint64_t count = MAX(round->count, 1);
	const uint64_t columns[] = { total / count, total, sum / count, sum, most, given_or(least, 0) };

	printf("%-13s ", row_labels[row]);
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		printf(" %10llu", (columns[i] + MICROSECOND / 2) / MICROSECOND);
	putchar('\n');
}

static int measure_round(struct mesh *mesh, struct error *err)
{
	const struct cmtime_round *round = &mesh->round;

	if (run_round(mesh, round->args->count * mesh->partners, err))
		return -1;
	printf("%s        %10u\nthreads        %10" PRIu64 "\n", round->has_qps ? "qp_conn" : "cm_conn",
	       round->count, round->args->threads);
	puts("step             avg/conn  total(us)    us/conn    sum(us)    max(us)    min(us)");
	for (enum cmtime_row row = 0; row < ROW_COUNT; row++)
		print_row(round, row);
	return 0;
}

static int run_cm_rounds(struct mesh *mesh, struct error *err)
{
	struct cmtime_round *round = &mesh->round;
	const struct cmtime_args *args = round->args;
	const char *verb = args->listens ? "Accept" : "Connect";
	uint64_t count = args->count * mesh->partners;

	printf("%s warmup\n", args->listens ? "Server" : "Client");
	round->has_qps = true;
	if (run_round(mesh, mesh->partners, err))
		return -1;
	round->has_qps = args->qp_delay_us == UNSET;
	round->qp_delay_ns = given_or(args->qp_delay_us, 0) * MICROSECOND;
	if (round->has_qps)
		printf("%s (%" PRIu64 ") QPs test\n", verb, count);
	else
		printf("%s (%" PRIu64 ") simulated QPs test (delay %" PRIu64 " us)\n", verb, count,
		       args->qp_delay_us);
	if (measure_round(mesh, err))
		return -1;
	if (mesh->peers.count > 2)
		return 0;
	round->has_qps = false;
	round->qp_delay_ns = 0;
	printf("%s (%" PRIu64 ") test - no QPs\n", verb, count);
	return measure_round(mesh, err);
}

static int open_driver(void *subject, struct error *err)
{
	struct mesh *mesh = subject;
	const struct cmtime_args *args = mesh->round.args;
	uint32_t most = args->count * (args->peers - 1);

	mesh->round.spans = calloc(most, sizeof *mesh->round.spans);
	if (!mesh->round.spans)
		return fail_memory(err);
	if (cmtime_look_up(args->controller, args->port, AF_UNSPEC, &mesh->root, err) ||
	    cmtime_local_address(args, &mesh->round.from, err))
		return -1;
	return mesh->driver->open(&mesh->round, most, &mesh->ours.address, err);
}

static int close_driver(void *subject, UNUSED struct error *err)
{
	struct mesh *mesh = subject;

	mesh->driver->close(&mesh->round);
	free(mesh->round.spans);
	return 0;
}

static int meet(struct mesh *mesh, struct error *err)
{
	struct cmtime_round *round = &mesh->round;

	if (supervise(mesh->peers.supervisor, &(struct task){ "open", mesh, .work = open_driver }, err) ||
	    peers_join(&mesh->peers, &mesh->root, err))
		return -1;
	if (mesh->peers.is_root)
		puts("Running as OOB root");
	if (peers_exchange(&mesh->peers, &mesh->ours, err))
		return -1;
	for (unsigned i = 0; i < mesh->peers.count; i++)
		if (mesh->peers.records[i].listens)
			round->listeners[round->listener_count++] = &mesh->peers.records[i].address;
	if (!round->listener_count || round->listener_count == mesh->peers.count)
		return fail(err, "usage", "give -L to some of the processes, and not to all",
			    "%s of the processes listen", round->listener_count ? "all" : "none");
	mesh->partners =
		round->args->listens ? mesh->peers.count - round->listener_count : round->listener_count;
	return 0;
}

int cmtime_mesh(const struct cmtime_args *args, struct supervisor *supervisor, struct error *err)
{
	static struct mesh mesh;

	mesh.driver = args->sockets ? &socket_driver : &cm_driver;
	mesh.peers.supervisor = supervisor;
	mesh.peers.count = args->peers;
	mesh.round.args = args;
	mesh.ours.listens = args->listens;
	int rc = meet(&mesh, err);

	if (!rc && args->sockets) {
		printf("%s baseline socket results:\n", args->listens ? "Server" : "Client");
		rc = measure_round(&mesh, err);
	} else if (!rc) {
		rc = run_cm_rounds(&mesh, err);
	}
	peers_close(&mesh.peers);
	if (!supervisor->abandoned)
		supervise(supervisor, &(struct task){ "close", &mesh, close_driver, .cleans_up = true },
			  &(struct error){ 0 });
	return rc;
}
