/* SPDX-License-Identifier: BSD-2-Clause */
/* cmtime, with the flags, table and wire behaviour that it has in rdma-core up to version 51. */
#include "compat/cmtime/modes.h"
#include "host/clockcheck.h"
#include "measure/connect/bench.h"
#include "measure/connect/stats.h"
#include "util/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_CM_RETRIES = 7 };

/* Every connection finishes a stage before any begins the next. */
static const struct cmtime_stage {
	const char *progress, *label;
	enum step timed, last;
} stages[] = {
	{ "creating id", "create id", STEP_CREATE_ID, STEP_CREATE_ID },
	{ "binding source address", "bind addr", STEP_BIND_ADDR, STEP_BIND_ADDR },
	{ "resolving address", "resolve addr", STEP_RESOLVE_ADDR, STEP_RESOLVE_ADDR },
	{ "resolving route", "resolve route", STEP_RESOLVE_ROUTE, STEP_RESOLVE_ROUTE },
	{ "creating qp", "create qp", STEP_CREATE_QP, STEP_CREATE_QP },
	{ "connecting", "connect", STEP_CONNECT, STEP_CONNECT },
	{ "disconnecting", "disconnect", STEP_DISCONNECT, STEP_DESTROY_QP },
	{ "destroying id", "destroy", STEP_DESTROY_ID, STEP_DESTROY_ID },
};

struct cmtime {
	struct cmtime_args arguments;
	struct supervisor *supervisor;
	struct rdmm_clock clock;
	struct conn_bench bench;
	uint64_t stage_ns[ARRAY_SIZE(stages)]; /* 0 if it was not reached */
};

static int find_addresses(void *subject, struct error *err)
{
	const struct cmtime_args *a = &((struct cmtime *)subject)->arguments;
	struct conn_params *params = &((struct cmtime *)subject)->bench.params;

	if (!a->server)
		return cmtime_look_up(a->bind, a->port, a->bind ? AF_UNSPEC : AF_INET, &params->from, err);
	if (a->bind && cmtime_look_up(a->bind, NULL, AF_UNSPEC, &params->from, err))
		return -1;
	return cmtime_look_up(a->server, a->port, params->from.ss_family, &params->to, err);
}

static void tell_failure(enum step step, const char *reason)
{
	if (step_sets_up(step))
		fprintf(stderr, "a client was turned away in step '%s': %s\n", step_names[step], reason);
}

static int open_conn_bench(struct cmtime *c, struct error *err)
{
	const struct cmtime_args *a = &c->arguments;

	c->bench.params = (struct conn_params){
		.method = METHOD_CM,
		.dials = a->server != NULL,
		.count = a->server ? a->count : MOST_CONNECTIONS,
		.depth = MOST_CONNECTIONS,
		.threads = 1,
		.resolve_ms = a->timeout_ms,
		.resolve_retries = a->retries,
		.retries = MIN(a->retries, MOST_CM_RETRIES),
		.timeout_ns = c->supervisor->timeout_ns,
		.call_failed = a->server ? NULL : tell_failure,
	};
	if (clock_open(&c->clock, RDMM_CLOCK_AUTO, err) ||
	    supervise(c->supervisor, &(struct task){ "look_up", c, .work = find_addresses }, err))
		return -1;
	c->bench.supervisor = c->supervisor;
	c->bench.clock = &c->clock;
	return conn_bench_open(&c->bench, err);
}

static struct step_stats collect(const struct cmtime *c, enum step step)
{
	struct step_stats stats = step_stats_collect(&c->bench, step);

	free(stats.latency.buckets);
	return stats;
}

static void print_table(const struct cmtime *c)
{
	puts("step              total ms     max ms     min us  us / conn");
	for (size_t i = 0; i < ARRAY_SIZE(stages); i++) {
		struct latency latency = collect(c, stages[i].timed).latency;
		double ns = (double)c->stage_ns[i];

		if (latency.count)
			printf("%-13s: %11.2f%11.2f%11.2f%11.2f\n", stages[i].label, ns / MILLISECOND,
			       latency.max / MILLISECOND, latency.min / MICROSECOND,
			       ns / MICROSECOND / c->bench.params.count);
	}
	fflush(stdout);
}

/* Fails if a connection did, in any step. */
static int print_failures(const struct cmtime *c, struct error *err)
{
	struct step_stats total = collect(c, STEP_TOTAL);

	for (size_t i = 0; i < ARRAY_SIZE(stages); i++) {
		struct step_stats stats = collect(c, stages[i].timed);
		struct error why = { 0 };

		if (step_stats_check(&stats, c->bench.params.count, END_NEAR, &why))
			fprintf(stderr, "%s: %s\n", stages[i].label, why.message);
	}
	for (enum step step = 0; step < STEP_COUNT; step++)
		if (collect(c, step).failed)
			error_set(err, "connections_failed", NULL, "connections failed");
	if (!error_held(err))
		return 0;
	fprintf(stderr,
		"of %u connections, %" PRIu64 " were made, %" PRIu64 " failed and %" PRId64
		" were not finished\n",
		c->bench.params.count, total.operations, total.failed, total.unfinished.value);
	return -1;
}

static int run_client(struct cmtime *c, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(stages) && !error_held(err); i++) {
		if (stages[i].timed == STEP_BIND_ADDR && !c->arguments.bind)
			continue;
		puts(stages[i].progress);
		fflush(stdout);
		conn_bench_advance(&c->bench, stages[i].last, err);
		c->stage_ns[i] = c->bench.phase_ns;
	}
	if (c->supervisor->abandoned)
		return -1;
	print_table(c);
	return print_failures(c, err);
}

int cmtime_pair(const struct cmtime_args *args, struct supervisor *supervisor, struct error *err)
{
	static struct cmtime c;

	c.arguments = *args;
	c.supervisor = supervisor;
	int rc = open_conn_bench(&c, err);

	if (!rc)
		rc = c.bench.params.dials ? run_client(&c, err)
					  : conn_bench_answer(&c.bench, STEP_ESTABLISH, err);
	conn_bench_close(&c.bench);
	return rc;
}
