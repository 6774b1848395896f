/* SPDX-License-Identifier: BSD-2-Clause */
/* cmtime, with the flags, table and wire behaviour that it has in rdma-core up to version 51. */
#include "compat/cmtime/arguments.h"
#include "host/clockcheck.h"
#include "host/process.h"
#include "measure/connect/bench.h"
#include "measure/connect/stats.h"
#include "util/text.h"

#include <getopt.h>
#include <inttypes.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TRIES_PER_STALL = 10, MOST_CM_RETRIES = 7 };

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
	struct supervisor supervisor;
	struct rdmm_clock clock;
	struct conn_bench bench;
	uint64_t stage_ns[ARRAY_SIZE(stages)]; /* 0 if it was not reached */
};

static void print_usage(void)
{
	puts("usage: cmtime");
	for_each_option(option, cmtime_options)
		printf("\t[-%s %s]\n", option->name, option->value);
}

/* Returns 1 if it has answered --help or --version. */
static int parse(int argc, char **argv, struct cmtime_args *arguments, struct error *err)
{
	static const struct option long_options[] = { { "help", 0, NULL, 'h' },
						      { "version", 0, NULL, 'V' },
						      { 0 } };

	options_preset(cmtime_options, arguments);
	for (int letter; (letter = getopt_long(argc, argv, "s:b:c:p:r:t:hV", long_options, NULL)) >= 0;) {
		const struct option_row *known = option_find(cmtime_options, FORMAT("%c", letter));

		if (letter == 'V') {
			puts("cmtime (rdmameter) " RDMAMETER_VERSION);
			return 1;
		}
		if (!known) {
			print_usage();
			return letter == 'h' ? 1 : -1;
		}
		if (option_set(known, arguments, optarg, err)) {
			memmove(err->message, err->message + 1,
				strlen(err->message)); /* "--c" is "-c" here */
			return -1;
		}
	}
	if (optind < argc)
		return fail(err, "usage", "name the server with -s", "'%.80s' is not an option",
			    argv[optind]);
	return 0;
}

static int look_up(const char *host, const char *port, int family, struct sockaddr_storage *address,
		   struct error *err)
{
	struct addrinfo hints = { .ai_flags = AI_PASSIVE, .ai_family = family, .ai_socktype = SOCK_STREAM },
			*found;
	uint64_t number;

	/* getaddrinfo() would cut a larger number to 16 bits. */
	if (port && !quantity_parse(port, UNIT_COUNT, &number) && number > UINT16_MAX)
		return fail(err, "usage", NULL, "-p: '%.80s' is not between 0 and 65535", port);
	int status = getaddrinfo(host, port, &hints, &found);

	if (status)
		return fail(err, "no_host", NULL, "cannot find %.200s port %.40s: %s", host ?: "this host's",
			    port ?: "0", gai_strerror(status));
	memcpy(address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return 0;
}

static int find_addresses(void *subject, struct error *err)
{
	const struct cmtime_args *a = &((struct cmtime *)subject)->arguments;
	struct conn_params *params = &((struct cmtime *)subject)->bench.params;

	if (!a->server)
		return look_up(a->bind, a->port, a->bind ? AF_UNSPEC : AF_INET, &params->from, err);
	if (a->bind && look_up(a->bind, NULL, AF_UNSPEC, &params->from, err))
		return -1;
	return look_up(a->server, a->port, params->from.ss_family, &params->to, err);
}

static void tell_failure(enum step step, const char *reason)
{
	if (step_sets_up(step))
		fprintf(stderr, "a client was turned away in step '%s': %s\n", step_names[step], reason);
}

static int open_conn_bench(struct cmtime *c, struct error *err)
{
	const struct cmtime_args *a = &c->arguments;
	uint64_t stall_ns = MAX(TRIES_PER_STALL * a->timeout_ms * MILLISECOND, 2 * SECOND);

	c->bench.params = (struct conn_params){
		.method = METHOD_CM,
		.dials = a->server != NULL,
		.count = a->server ? a->count : MOST_CONNECTIONS,
		.depth = MOST_CONNECTIONS,
		.threads = 1,
		.resolve_ms = a->timeout_ms,
		.resolve_retries = a->retries,
		.retries = MIN(a->retries, MOST_CM_RETRIES),
		.timeout_ns = stall_ns,
		.call_failed = a->server ? NULL : tell_failure,
	};
	if (supervisor_open(&c->supervisor, stall_ns, err) || clock_open(&c->clock, RDMM_CLOCK_AUTO, err) ||
	    supervise(&c->supervisor, &(struct task){ "look_up", c, .work = find_addresses }, err))
		return -1;
	c->bench.supervisor = &c->supervisor;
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
	if (c->supervisor.abandoned)
		return -1;
	print_table(c);
	return print_failures(c, err);
}

int main(int argc, char **argv)
{
	static struct cmtime c;
	struct error err = { 0 };

	process_begin();
	int rc = parse(argc, argv, &c.arguments, &err);

	if (rc > 0)
		return 0;
	if (rc || open_conn_bench(&c, &err))
		rc = -1;
	else
		rc = c.bench.params.dials ? run_client(&c, &err)
					  : conn_bench_answer(&c.bench, STEP_ESTABLISH, &err);
	if (error_held(&err) && !error_is(&err, "connections_failed"))
		fprintf(stderr, "%s%s%s\n", err.message, *err.remedy ? "; " : "", err.remedy);
	conn_bench_close(&c.bench);
	int status = error_is(&err, "interrupted") ? 128 + c.supervisor.signal : rc != 0;

	if (c.supervisor.abandoned)
		_exit(status);
	if (c.supervisor.step)
		supervisor_close(&c.supervisor);
	return status;
}
