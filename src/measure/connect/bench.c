/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs the phases of a connection benchmark on its threads. */
#include "measure/connect/bench.h"

#include "engine/threads.h"
#include "host/machine.h"
#include "host/path.h"
#include "measure/connect/worker.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { SPARE_FILES = 32, FILES_PER_THREAD = 4 };

static int find_connector(struct conn_bench *bench, struct error *err)
{
	const struct conn_params *params = &bench->params;
	bool verbs = !params->device || !device_provider(params->device->port.device);
	struct error why = { 0 };

	if (params->method != METHOD_FABRIC) {
		bench->connector = params->method == METHOD_MANUAL ? &manual_connector : &cm_connector;
		return verbs ? 0 : fail(err, "unsupported", NULL, "it needs a verbs device");
	}
	/* Over verbs, libfabric connects through rdma_cm. */
	const struct transport *ofi = verbs && cm_probe(&why) ? NULL : ofi_load(&why);

	if (!ofi)
		return fail(err, "unsupported", why.remedy, "%s", why.message);
	bench->connector = ofi->connector;
	return 0;
}

/* Some providers meet the limit with silence, so it is checked beforehand. */
static int check_files(const struct conn_bench *bench, struct error *err)
{
	const struct conn_params *params = &bench->params;
	uint64_t limit = machine_raise_file_limit();
	uint64_t needed = SPARE_FILES + FILES_PER_THREAD * params->threads +
			  (bench->connector->files ? bench->connector->files(params) : 0);

	if (needed > limit)
		return fail(err, "file_limit",
			    "raise the hard limit (nofile in limits.conf), or make fewer connections",
			    "%u connections need %" PRIu64
			    " descriptors, and the limit (ulimit -n) is %" PRIu64,
			    params->count, needed, limit);
	/* With threads, the kernel takes milliseconds to enlarge the descriptor table, so do it now. */
	int highest = fcntl(bench->wake_fd, F_DUPFD_CLOEXEC, (int)needed - 1);

	if (highest >= 0)
		close(highest);
	return 0;
}

static int open_workers(void *subject, struct error *err)
{
	struct conn_bench *bench = subject;

	if (find_connector(bench, err) || check_files(bench, err))
		return -1;
	for_each_conn_worker(worker, bench) {
		worker->bench = bench;
		if (conn_worker_open(worker, err))
			return -1;
		worker->progress++;
	}
	return 0;
}

static int close_workers(void *subject, UNUSED struct error *err)
{
	for_each_conn_worker(worker, (struct conn_bench *)subject)
		conn_worker_close(worker);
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

static int run_worker(void *subject, unsigned index)
{
	return conn_worker_run(&((struct conn_bench *)subject)->workers[index]);
}

static int run_workers(void *subject, struct error *err)
{
	struct conn_bench *bench = subject;
	uint64_t began_ns = rdmm_monotonic_ns();

	threads_run(bench, bench->params.threads, run_worker, stop, err);
	bench->phase_ns = rdmm_monotonic_ns() - began_ns;
	for_each_conn_worker(worker, bench)
		error_adopt(err, &worker->ctx->error);
	return error_held(err) ? -1 : 0;
}

static uint64_t progress(void *subject)
{
	uint64_t sum = 0;

	for_each_conn_worker(worker, (struct conn_bench *)subject)
		sum += worker->progress;
	return sum;
}

int conn_bench_open(struct conn_bench *bench, struct error *err)
{
	bench->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (bench->wake_fd < 0)
		return fail(err, "system", NULL, "cannot make an event descriptor: %m");
	bench->hist = malloc(rdmm_hist_bytes(HIST_PRECISION));
	if (!bench->hist)
		return fail_memory(err);
	return supervise(bench->supervisor, &(struct task){ "open", bench, open_workers, progress, stop },
			 err);
}

static int run_phase(struct conn_bench *bench, const char *name, enum step last, bool answering,
		     struct error *err)
{
	struct task task = { name, bench, run_workers, progress, stop, .follows = answering };

	bench->answering = answering;
	bench->last = last;
	bench->quitting = false;
	eventfd_read(bench->wake_fd, &(eventfd_t){ 0 });
	return supervise(bench->supervisor, &task, err);
}

int conn_bench_advance(struct conn_bench *bench, enum step last, struct error *err)
{
	return run_phase(bench, step_tears_down(last) ? "tear_down" : "set_up", last, false, err);
}

int conn_bench_answer(struct conn_bench *bench, enum step last, struct error *err)
{
	return run_phase(bench, "accept", last, true, err);
}

/* The figures are complete before this, so nothing that goes wrong here is reported. */
void conn_bench_close(struct conn_bench *bench)
{
	struct task task = { "close", bench, close_workers, progress, stop, .cleans_up = true };

	if (!bench->supervisor || bench->supervisor->abandoned)
		return;
	supervise(bench->supervisor, &task, &(struct error){ 0 });
	if (bench->supervisor->abandoned)
		return;
	close(bench->wake_fd);
	free(bench->hist);
	memset(bench, 0, sizeof *bench);
}
