/* SPDX-License-Identifier: BSD-2-Clause */
/* The test connect: what the two ends tell each other between the phases of a benchmark. */
#include "measure/connect/run.h"

#include "host/path.h"
#include "host/process.h"
#include "measure/connect/bench.h"
#include "measure/connect/rows.h"
#include "util/json.h"
#include "util/text.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/random.h>

enum { RESOLVE_MS = 2000, RESOLVE_RETRIES = 2 };

/* On the heap, since a thread that is abandoned keeps it. */
struct conn_test {
	struct session *session;
	struct device device;
	struct port_name name;
	struct list cpus; /* one for each thread */
	struct conn_outcome outcome;
	struct conn_bench bench;
	bool opened; /* at both ends */
};

static double fraction_done(void *subject)
{
	const struct conn_test *test = subject;
	uint64_t finished = 0;

	for_each_conn_worker(worker, &test->bench)
		finished += worker->finished;
	return test->opened ? (double)finished / test->bench.params.count : -1;
}

static json_t *addresses_to_json(const struct conn_bench *bench)
{
	json_t *addresses = json_array();

	for_each_conn_worker(worker, bench)
		json_array_append_new(addresses, address_queues_to_json(worker->ctx->ours));
	return json_pack("{so sI}", "threads", addresses, "token", (json_int_t)bench->params.token);
}

static int addresses_from_json(struct conn_bench *bench, const json_t *message, struct error *err)
{
	const json_t *addresses = json_object_get(message, "threads");

	if (bench->params.dials)
		bench->params.token = (uint32_t)integer_at(message, "token");
	for_each_conn_worker(worker, bench)
		if (address_queues_from_json(worker->ctx->theirs,
					     json_array_get(addresses, worker - bench->workers), err))
			return -1;
	return 0;
}

static struct conn_params make_params(struct conn_test *test, enum method method)
{
	const struct session *s = test->session;
	const struct port *port = &test->device.port;
	struct conn_params params = {
		.method = method,
		.dials = s->role.dials,
		.count = test->outcome.batch->count,
		.depth = test->outcome.batch->depth,
		.threads = test->outcome.threads,
		.resolve_ms = RESOLVE_MS,
		.resolve_retries = RESOLVE_RETRIES,
		.retries = s->plan.settings.retries,
		.timeout_ns = s->supervisor.timeout_ns,
		.device = &test->device,
	};

	if (getrandom(&params.token, sizeof params.token, GRND_NONBLOCK) < 0)
		params.token = rdmm_monotonic_ns();
	ip_to_socket(&port->address, 0, port->interface, &params.from);
	ip_to_socket(&test->device.peer.address, 0, port->interface, &params.to);
	return params;
}

/* Each end says either where it can be reached, or why it cannot use @method. */
static int open_benches(struct conn_test *test, enum method method, struct error *err)
{
	struct session *s = test->session;
	struct error *why = &test->outcome.unsupported;

	test->bench =
		(struct conn_bench){ make_params(test, method), &s->supervisor, &s->node.clock, &test->cpus };
	*why = (struct error){ 0 };
	if (conn_bench_open(&test->bench, why) && !error_is(why, "unsupported"))
		return error_adopt(err, why);
	json_t *ours = error_held(why) ? NULL : addresses_to_json(&test->bench);
	const json_t *theirs = session_exchange_opened(s, ours, why, err);

	if (!theirs)
		return -1;
	test->opened = !error_held(why);
	return test->opened ? addresses_from_json(&test->bench, theirs, err) : 0;
}

static int agree_on_method(struct conn_test *test, enum method method, struct error *err)
{
	if (method != METHOD_AUTO)
		return open_benches(test, method, err);
	if (device_provider(test->device.port.device))
		return open_benches(test, METHOD_FABRIC, err);
	if (open_benches(test, METHOD_CM, err))
		return -1;
	if (test->opened)
		return 0;
	test->outcome.without_cm = test->outcome.unsupported;
	conn_bench_close(&test->bench);
	return test->session->supervisor.abandoned ? error_adopt(err, &test->outcome.without_cm)
						   : open_benches(test, METHOD_MANUAL, err);
}

/* Without rdma_cm, the QP numbers cross in one message. Nobody sends until both ends can receive. */
static int connect_manually(struct session *s, struct conn_bench *bench, struct error *err)
{
	if (bench->params.method != METHOD_MANUAL)
		return 0;
	if (conn_bench_advance(bench, STEP_QP_INIT, err))
		return -1;
	const json_t *theirs = session_exchange(s, "queues", addresses_to_json(bench), "set_up", err);

	if (!theirs || addresses_from_json(bench, theirs, err) || conn_bench_advance(bench, STEP_QP_RTS, err))
		return -1;
	return session_exchange(s, "connected", NULL, "set_up", err) ? 0 : -1;
}

/* Where there is a rate, the first messages wait until all is set up, so that they do not lower it. */
static int run_client(struct session *s, struct conn_bench *bench, struct conn_outcome *outcome,
		      struct error *err)
{
	s->supervisor.graceful = true;
	malloc_trim(0); /* or an earlier batch's memory would be used again unseen */
	double before = (double)process_resident_bytes();

	if (connect_manually(s, bench, err) ||
	    (connect_has_rate(&bench->params) && conn_bench_advance(bench, STEP_TOTAL, err)) ||
	    conn_bench_advance(bench, STEP_FIRST_MESSAGE, err))
		return -1;
	outcome->resident_bytes = (double)process_resident_bytes() - before;
	if (conn_bench_advance(bench, STEP_DESTROY_ID, err))
		return -1;
	const json_t *theirs = session_exchange(s, "ran", NULL, "tear_down", err);

	outcome->far_steps = json_object_get(theirs, "steps");
	return theirs ? 0 : -1;
}

static int run_server(struct session *s, struct conn_bench *bench, struct error *err)
{
	if (connect_manually(s, bench, err) || conn_bench_answer(bench, STEP_FIRST_MESSAGE, err) ||
	    !session_receive(s, "ran", "accept", err) || conn_bench_advance(bench, STEP_DESTROY_ID, err))
		return -1;
	session_send(s, "ran", json_pack("{so}", "steps", connect_steps_to_json(bench)));
	return 0;
}

/* With --device all each rail has a batch, on its own threads. With a list, only the first has. */
static unsigned batch_count(const struct session *s)
{
	return s->plan.settings.all_rails ? s->node.rail_count : 1;
}

static void take_rail(struct conn_test *test, unsigned rail)
{
	const struct session *s = test->session;
	const struct list *all = &s->node.cpus;

	test->device = s->node.rails[rail].device;
	test->name = port_name(&test->device.port);
	test->outcome.adapter = batch_count(s) > 1 ? test->name.text : NULL;
	test->outcome.threads = MAX(s->plan.settings.threads / batch_count(s), 1);
	for (unsigned i = 0; i < test->outcome.threads; i++)
		test->cpus.item[test->cpus.count++] = all->item[(rail + i * batch_count(s)) % all->count];
}

static int run_batch(struct session *s, const struct trial *trial, unsigned rail,
		     struct trial_results *results, struct error *err)
{
	struct conn_test *test = calloc(1, sizeof *test);

	if (!test)
		return fail_memory(err);
	*test = (struct conn_test){ s, .outcome = { &trial->connect, &s->plan.settings } };
	take_rail(test, rail);
	/* Shared memory, which a survey falls back to, has no connections. */
	if (s->fallback)
		TEXT_COPY(test->device.port.device, "fi:tcp");
	s->fraction = fraction_done;
	s->fraction_subject = test;
	int rc = agree_on_method(test, trial->connect.method, err);

	if (!rc && test->opened)
		rc = s->role.dials ? run_client(s, &test->bench, &test->outcome, err)
				   : run_server(s, &test->bench, err);
	if (s->role.dials) {
		if (!rc)
			rc = supervisor_interrupted(&s->supervisor, err);
		connect_add_rows(results, &test->outcome,
				 test->opened && !s->supervisor.abandoned ? &test->bench : NULL, err);
		if (rc || rail + 1 == batch_count(s))
			results_keep(results, rc);
	}
	test->opened = false;
	conn_bench_close(&test->bench);
	if (!s->supervisor.abandoned)
		free(test);
	return rc; // NOLINT(clang-analyzer-unix.Malloc)
}

int connect_run(struct session *s, const struct trial *trial, struct trial_results *results,
		struct error *err)
{
	if (batch_count(s) == 1)
		return run_batch(s, trial, 0, results, err);
	for_each_rail(rail, &s->node) {
		bool had_verdict = error_held(&results->verdict);

		if (run_batch(s, trial, rail - s->node.rails, results, err))
			return rail_name_in_error(rail, err);
		s->supervisor.graceful = false;
		s->fraction = NULL;
		if (!had_verdict)
			rail_name_in_error(rail, &results->verdict);
	}
	return 0;
}
