/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a benchmark's phases on its threads, and adds up what they measured. */
#include "host/machine.h"
#include "host/path.h"
#include "measure/connect/worker.h"
#include "result/result.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { SPARE_FILES = 32, FILES_PER_THREAD = 4 };

#define for_each_conn_worker(worker, bench)                                                                  \
	for (struct conn_worker * (worker) = (bench)->workers;                                               \
	     (worker) < (bench)->workers + (bench)->params.threads; (worker)++)

static const struct connector *find_connector(const struct conn_params *params, struct error *err)
{
	bool verbs = !params->device || !device_provider(params->device->port.device);

	if (params->method == METHOD_FABRIC) {
		struct error why = { 0 };
		/* Over verbs, libfabric connects through rdma_cm. */
		const struct transport *fabric = verbs && cm_probe(&why) ? NULL : fabric_load(&why);

		if (fabric)
			return fabric->connector;
		error_set(err, "unsupported", why.remedy, "%s", why.message);
	} else if (!verbs) {
		error_set(err, "unsupported", NULL, "it needs a verbs device");
	} else {
		return params->method == METHOD_MANUAL ? &manual_connector : &cm_connector;
	}
	return NULL;
}

/* Some providers meet the limit with silence, so it is checked beforehand. */
static int check_files(const struct conn_bench *bench, struct error *err)
{
	const struct conn_params *params = &bench->params;
	uint64_t limit = machine_raise_file_limit();
	uint64_t needed = SPARE_FILES + FILES_PER_THREAD * params->threads +
			  (bench->connector->files ? bench->connector->files(params) : 0);

	if (needed <= limit) {
		/* The kernel takes milliseconds to enlarge the table of a process with threads: let it be
		 * now. */
		int highest = fcntl(bench->wake_fd, F_DUPFD_CLOEXEC, (int)needed - 1);

		if (highest >= 0)
			close(highest);
		return 0;
	}
	return fail(err, "file_limit",
		    "raise the hard limit (nofile in limits.conf), or make fewer connections",
		    "%u connections need %" PRIu64 " descriptors, and the limit (ulimit -n) is %" PRIu64,
		    params->count, needed, limit);
}

struct conn_bench *conn_bench_new(const struct conn_params *params, const struct rdmm_clock *clock,
				  const struct list *cpus, struct error *err)
{
	struct conn_bench *bench = calloc(1, sizeof *bench);
	struct conn_worker *workers = calloc(params->threads, sizeof *workers);
	void *hist = malloc(rdmm_hist_bytes(HIST_PRECISION));

	if (!bench || !workers || !hist) {
		(void)fail_memory(err);
		free(bench);
		free(workers);
		free(hist);
		return NULL;
	}
	*bench = (struct conn_bench){ *params,	    .clock = clock,
				      .cpus = cpus, .workers = workers,
				      .hist = hist, .wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) };
	if (bench->wake_fd >= 0)
		return bench;
	error_set(err, "system", NULL, "cannot make an event descriptor: %m");
	conn_bench_free(bench);
	return NULL;
}

static int prepare(struct conn_bench *bench, struct error *err)
{
	bench->connector = find_connector(&bench->params, err);
	if (!bench->connector || check_files(bench, err))
		return -1;
	for (unsigned i = 0; i < bench->params.threads; i++)
		if (conn_worker_init(&bench->workers[i], bench, i, err))
			return -1;
	return 0;
}

static void stop(void *subject, bool at_once)
{
	struct conn_bench *bench = subject;

	if (!at_once) {
		bench->stopping = true;
		return;
	}
	bench->quitting = true;
	eventfd_write(bench->wake_fd, 1);
}

static void *run_conn_worker(void *argument)
{
	struct conn_worker *worker = argument;

	if (conn_worker_work(worker))
		stop(worker->bench, true);
	return NULL;
}

static int run_together(struct conn_bench *bench, struct error *err)
{
	uint64_t began_ns = rdmm_monotonic_ns();
	unsigned started = 1;

	for (; started < bench->params.threads; started++) {
		errno = pthread_create(&bench->workers[started].thread, NULL, run_conn_worker,
				       &bench->workers[started]);
		if (errno) {
			error_set(err, "system", NULL, "cannot start a thread: %m");
			stop(bench, true);
			break;
		}
	}
	run_conn_worker(bench->workers);
	while (--started)
		pthread_join(bench->workers[started].thread, NULL);
	bench->phase_ns = rdmm_monotonic_ns() - began_ns;
	for_each_conn_worker(worker, bench) if (error_held(&worker->ctx->error))
		error_adopt(err, &worker->ctx->error);
	return error_held(err) ? -1 : 0;
}

static int work(void *subject, struct error *err)
{
	struct conn_bench *bench = subject;

	if (bench->phase == CONN_BENCH_ADVANCE || bench->phase == CONN_BENCH_ANSWER)
		return run_together(bench, err);
	if (bench->phase == CONN_BENCH_OPEN && prepare(bench, err))
		return -1;
	for_each_conn_worker(worker, bench)
	{
		if ((bench->phase == CONN_BENCH_OPEN || worker->opened) && conn_worker_work(worker))
			return error_adopt(err, &worker->ctx->error);
		worker->progress++;
	}
	return 0;
}

static uint64_t progress(void *subject)
{
	uint64_t sum = 0;

	for_each_conn_worker(worker, (struct conn_bench *)subject) sum += worker->progress;
	return sum;
}

struct task conn_bench_task(struct conn_bench *bench, enum conn_bench_phase phase, enum step last)
{
	const char *step = phase == CONN_BENCH_OPEN	? "open"
			   : phase == CONN_BENCH_CLOSE	? "close"
			   : phase == CONN_BENCH_ANSWER ? "accept"
			   : step_tears_down(last)	? "tear_down"
							: "set_up";

	bench->phase = phase;
	bench->last = last;
	bench->quitting = false;
	eventfd_read(bench->wake_fd, &(eventfd_t){ 0 });
	return (struct task){ step, bench, work, progress, stop, .follows = phase == CONN_BENCH_ANSWER };
}

struct conn_ctx *conn_bench_ctx(const struct conn_bench *bench, unsigned thread)
{
	return bench->workers[thread].ctx;
}

uint64_t conn_bench_finished(const struct conn_bench *bench)
{
	uint64_t sum = 0;

	for_each_conn_worker(worker, bench) sum += worker->finished;
	return sum;
}

static void count_reason(json_t *reasons, const char *reason, unsigned times)
{
	json_object_set_new(reasons, reason,
			    json_integer(json_integer_value(json_object_get(reasons, reason)) + times));
}

/* The total counts every failure on the way to a proved connection, and the rest only their own. */
static json_t *collect_step(const struct conn_bench *bench, enum step step, struct rdmm_hist *hist)
{
	json_t *failures = json_object(), *retries = json_object();
	unsigned resolution = step - STEP_RESOLVE_ADDR;
	json_int_t failed = 0;

	for_each_conn_worker(worker, bench)
	{
		for (const struct conn_record *r = worker->records; r < worker->records + worker->ctx->count;
		     r++) {
			enum step end = r->reason ? worker->ctx->sequence.steps[r->place] : STEP_COUNT;
			bool counts = r->done & 1U << STEP_TOTAL;

			if (counts && r->done & 1U << step)
				rdmm_hist_add(hist, r->ticks[step]);
			if (step == STEP_TOTAL ? !step_tears_down(end) : step == end) {
				count_reason(failures, r->reason, 1);
				failed++;
			}
			if (resolution < ARRAY_SIZE(r->retries) && r->retries[resolution])
				count_reason(retries, r->retry_reasons[resolution], r->retries[resolution]);
		}
	}
	json_t *json =
		json_pack("{ss sI sI so so so*}", "step", step_names[step], "operations",
			  (json_int_t)hist->count, "failed", failed, "failures", failures, "retries", retries,
			  "latency_ns", latency_to_json(hist, rdmm_clock_tick_ns(bench->clock)));

	if (step == STEP_TOTAL)
		json_object_set_new(json, "unfinished",
				    json_integer(bench->params.count - (json_int_t)hist->count - failed));
	return json;
}

json_t *conn_bench_collect(const struct conn_bench *bench)
{
	const struct conn_steps *sequence = &bench->workers->ctx->sequence;
	json_t *steps = json_array();

	for (unsigned i = 0; i <= sequence->length; i++) {
		enum step step = i < sequence->length ? sequence->steps[i] : STEP_TOTAL;
		json_t *json = collect_step(bench, step, rdmm_hist_init(bench->hist, HIST_PRECISION));
		/* The accepting end only waits for the message, which measures nothing. */
		bool idle = step == STEP_FIRST_MESSAGE && !bench->params.dials;

		if (idle)
			json_object_del(json, "latency_ns");
		if (!idle || number_at(json, "failed"))
			json_array_append(steps, json);
		json_decref(json);
	}
	return steps;
}

double conn_bench_seconds(const struct conn_bench *bench)
{
	uint64_t began = UINT64_MAX, ended = 0;

	for_each_conn_worker(worker, bench)
	{
		began = MIN(began, worker->began_ticks ?: UINT64_MAX);
		ended = MAX(ended, worker->set_up_ticks);
	}
	return ended > began ? (double)(ended - began) * rdmm_clock_tick_ns(bench->clock) / SECOND : 0;
}

void conn_bench_free(struct conn_bench *bench)
{
	if (!bench)
		return;
	for_each_conn_worker(worker, bench) conn_worker_free(worker);
	close(bench->wake_fd);
	free(bench->workers);
	free(bench->hist);
	free(bench);
}
