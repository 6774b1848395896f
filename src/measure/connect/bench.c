/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a storm's phases on its threads, and adds up what they measured. */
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

#define for_each_crew(crew, storm)                                                                           \
	for (struct crew * (crew) = (storm)->crews; (crew) < (storm)->crews + (storm)->terms.threads;        \
	     (crew)++)

static const struct connector *find_connector(const struct terms *terms, struct error *err)
{
	bool verbs = !terms->device || !device_provider(terms->device->port.device);

	if (terms->method == METHOD_FABRIC) {
		struct error why = { 0 };
		/* Over verbs, libfabric connects through rdma_cm. */
		const struct transport *fabric = verbs && cm_probe(&why) ? NULL : fabric_load(&why);

		if (fabric)
			return fabric->connector;
		error_set(err, "unsupported", why.remedy, "%s", why.message);
	} else if (!verbs) {
		error_set(err, "unsupported", NULL, "it needs a verbs device");
	} else {
		return terms->method == METHOD_MANUAL ? &manual_connector : &cm_connector;
	}
	return NULL;
}

/* Some providers meet the limit with silence, so it is checked beforehand. */
static int check_files(const struct storm *storm, struct error *err)
{
	const struct terms *terms = &storm->terms;
	uint64_t limit = machine_raise_file_limit();
	uint64_t needed = SPARE_FILES + FILES_PER_THREAD * terms->threads +
			  (storm->connector->files ? storm->connector->files(terms) : 0);

	if (needed <= limit) {
		/* The kernel takes milliseconds to enlarge the table of a process with threads: let it be
		 * now. */
		int highest = fcntl(storm->wake_fd, F_DUPFD_CLOEXEC, (int)needed - 1);

		if (highest >= 0)
			close(highest);
		return 0;
	}
	return fail(err, "file_limit",
		    "raise the hard limit (nofile in limits.conf), or make fewer connections",
		    "%u connections need %" PRIu64 " descriptors, and the limit (ulimit -n) is %" PRIu64,
		    terms->count, needed, limit);
}

struct storm *storm_new(const struct terms *terms, const struct rdmm_clock *clock, const struct list *cpus,
			struct error *err)
{
	struct storm *storm = calloc(1, sizeof *storm);
	struct crew *crews = calloc(terms->threads, sizeof *crews);
	void *hist = malloc(rdmm_hist_bytes(HIST_PRECISION));

	if (!storm || !crews || !hist) {
		(void)fail_memory(err);
		free(storm);
		free(crews);
		free(hist);
		return NULL;
	}
	*storm = (struct storm){ *terms,       .clock = clock,
				 .cpus = cpus, .crews = crews,
				 .hist = hist, .wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) };
	if (storm->wake_fd >= 0)
		return storm;
	error_set(err, "system", NULL, "cannot make an event descriptor: %m");
	storm_free(storm);
	return NULL;
}

static int prepare(struct storm *storm, struct error *err)
{
	storm->connector = find_connector(&storm->terms, err);
	if (!storm->connector || check_files(storm, err))
		return -1;
	for (unsigned i = 0; i < storm->terms.threads; i++)
		if (crew_init(&storm->crews[i], storm, i, err))
			return -1;
	return 0;
}

static void stop(void *subject, bool at_once)
{
	struct storm *storm = subject;

	if (!at_once) {
		storm->stopping = true;
		return;
	}
	storm->quitting = true;
	eventfd_write(storm->wake_fd, 1);
}

static void *run_crew(void *argument)
{
	struct crew *crew = argument;

	if (crew_work(crew))
		stop(crew->storm, true);
	return NULL;
}

static int run_together(struct storm *storm, struct error *err)
{
	uint64_t began_ns = rdmm_monotonic_ns();
	unsigned started = 1;

	for (; started < storm->terms.threads; started++) {
		errno = pthread_create(&storm->crews[started].thread, NULL, run_crew, &storm->crews[started]);
		if (errno) {
			error_set(err, "system", NULL, "cannot start a thread: %m");
			stop(storm, true);
			break;
		}
	}
	run_crew(storm->crews);
	while (--started)
		pthread_join(storm->crews[started].thread, NULL);
	storm->phase_ns = rdmm_monotonic_ns() - began_ns;
	for_each_crew(crew, storm) if (error_held(&crew->hub->error)) error_adopt(err, &crew->hub->error);
	return error_held(err) ? -1 : 0;
}

static int work(void *subject, struct error *err)
{
	struct storm *storm = subject;

	if (storm->phase == STORM_ADVANCE || storm->phase == STORM_ANSWER)
		return run_together(storm, err);
	if (storm->phase == STORM_OPEN && prepare(storm, err))
		return -1;
	for_each_crew(crew, storm)
	{
		if ((storm->phase == STORM_OPEN || crew->opened) && crew_work(crew))
			return error_adopt(err, &crew->hub->error);
		crew->progress++;
	}
	return 0;
}

static uint64_t progress(void *subject)
{
	uint64_t sum = 0;

	for_each_crew(crew, (struct storm *)subject) sum += crew->progress;
	return sum;
}

struct task storm_task(struct storm *storm, enum storm_phase phase, enum step last)
{
	const char *step = phase == STORM_OPEN	   ? "open"
			   : phase == STORM_CLOSE  ? "close"
			   : phase == STORM_ANSWER ? "accept"
			   : step_tears_down(last) ? "tear_down"
						   : "set_up";

	storm->phase = phase;
	storm->last = last;
	storm->quitting = false;
	eventfd_read(storm->wake_fd, &(eventfd_t){ 0 });
	return (struct task){ step, storm, work, progress, stop, .follows = phase == STORM_ANSWER };
}

struct hub *storm_hub(const struct storm *storm, unsigned thread)
{
	return storm->crews[thread].hub;
}

uint64_t storm_finished(const struct storm *storm)
{
	uint64_t sum = 0;

	for_each_crew(crew, storm) sum += crew->finished;
	return sum;
}

static void count_reason(json_t *reasons, const char *reason, unsigned times)
{
	json_object_set_new(reasons, reason,
			    json_integer(json_integer_value(json_object_get(reasons, reason)) + times));
}

/* The total counts every failure on the way to a proved connection, and the rest only their own. */
static json_t *collect_step(const struct storm *storm, enum step step, struct rdmm_hist *hist)
{
	json_t *failures = json_object(), *retries = json_object();
	unsigned resolution = step - STEP_RESOLVE_ADDR;
	json_int_t failed = 0;

	for_each_crew(crew, storm)
	{
		for (const struct record *r = crew->records; r < crew->records + crew->hub->count; r++) {
			enum step end = r->reason ? crew->hub->course.steps[r->place] : STEP_COUNT;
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
			  "latency_ns", latency_to_json(hist, rdmm_clock_tick_ns(storm->clock)));

	if (step == STEP_TOTAL)
		json_object_set_new(json, "unfinished",
				    json_integer(storm->terms.count - (json_int_t)hist->count - failed));
	return json;
}

json_t *storm_collect(const struct storm *storm)
{
	const struct course *course = &storm->crews->hub->course;
	json_t *steps = json_array();

	for (unsigned i = 0; i <= course->length; i++) {
		enum step step = i < course->length ? course->steps[i] : STEP_TOTAL;
		json_t *json = collect_step(storm, step, rdmm_hist_init(storm->hist, HIST_PRECISION));
		/* The accepting end only waits for the message, which measures nothing. */
		bool idle = step == STEP_FIRST_MESSAGE && !storm->terms.dials;

		if (idle)
			json_object_del(json, "latency_ns");
		if (!idle || number_at(json, "failed"))
			json_array_append(steps, json);
		json_decref(json);
	}
	return steps;
}

double storm_seconds(const struct storm *storm)
{
	uint64_t began = UINT64_MAX, ended = 0;

	for_each_crew(crew, storm)
	{
		began = MIN(began, crew->began_ticks ?: UINT64_MAX);
		ended = MAX(ended, crew->set_up_ticks);
	}
	return ended > began ? (double)(ended - began) * rdmm_clock_tick_ns(storm->clock) / SECOND : 0;
}

void storm_free(struct storm *storm)
{
	if (!storm)
		return;
	for_each_crew(crew, storm) crew_free(crew);
	close(storm->wake_fd);
	free(storm->crews);
	free(storm->hist);
	free(storm);
}
