/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs each step of one side of a test on all its threads. */
#include "engine/test.h"

#include "engine/threads.h"
#include "engine/worker_thread.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { WARMUP_OPERATIONS = 1000 };
#define WARMUP_NS (100 * MILLISECOND)

static void plan_work(struct run *run, const struct test_config *cfg)
{
	const struct settings *s = cfg->settings;
	struct amount usual_warmup = { clamp(WARMUP_OPERATIONS / cfg->queues, 1, s->count), WARMUP_NS };
	bool timed = s->count == UNSET && !s->forever;

	run->work[PHASE_MEASURE] = (struct amount){ s->count, timed ? row_time_ns(s) : UNSET };
	run->work[PHASE_WARMUP] = s->warmup;
	if (s->warmup.count == UNSET && s->warmup.ns == UNSET)
		run->work[PHASE_WARMUP] = cfg->syncs ? usual_warmup : (struct amount){ 0, UNSET };
}

/* Each adapter must be able to take its part; the one that can take least sets the configuration. */
static int resolve(struct test_config *least, struct test_side *side, const struct settings *settings,
		   const struct flow *flow, struct role role, struct error *err)
{
	struct test_config cfg;

	assert(side->rail_count);
	for (unsigned i = 0; i < side->rail_count; i++) {
		const struct rail *rail = &side->rails[i];

		if (config_resolve(i ? &cfg : least, settings, flow, &rail->device.caps, role, err)) {
			if (side->rail_count > 1)
				rail_name_in_error(rail, err);
			return -1;
		}
		if (i && (cfg.depth < least->depth || cfg.recv_depth < least->recv_depth ||
			  cfg.size_bytes < least->size_bytes))
			*least = cfg;
	}
	return 0;
}

static int plan_load(struct test_side *side, struct role role, struct error *err)
{
	struct flow flow = flow_for_load(side->cfg.settings);

	side->load_settings = settings_for_load(side->cfg.settings);
	side->load_run = (struct run){ { { 0, UNSET }, { UNSET, UNSET } },
				       UNSET,
				       { -1, -1, -1 },
				       .workers = side->load_settings.threads };
	return resolve(&side->load_cfg, side, &side->load_settings, &flow, role, err);
}

/* Each is tried whatever became of the others, so that side_free() closes none that is not ours. */
static int open_descriptors(struct test_side *side, struct error *err)
{
	int rc = 0;

	side->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	side->ready_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (side->wake_fd < 0 || side->ready_fd < 0)
		rc = fail(err, "system", NULL, "cannot make an event descriptor: %m");
	for (int timer = 0; timer < TIMER_COUNT; timer++)
		if ((side->run.timer_fd[timer] =
			     timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC)) < 0)
			rc = fail(err, "system", NULL, "cannot make a timer: %m");
	return rc;
}

static unsigned threads_needed(const struct settings *settings, const struct flow *flow)
{
	return flow->loaded ? settings_all_threads(settings) : settings->threads;
}

static int set_up(struct test_side *side, const struct flow *flow, struct role role, struct error *err)
{
	if (open_descriptors(side, err) || resolve(&side->cfg, side, side->node->settings, flow, role, err) ||
	    (flow->loaded && plan_load(side, role, err)))
		return -1;
	if (side->node->settings->threads < side->rail_count)
		return fail(err, "protocol", NULL, "the plan has fewer threads than rails");
	plan_work(&side->run, &side->cfg);
	if (config_samples(&side->cfg) && !(side->hist = new_hist()))
		return fail_memory(err);
	for (unsigned i = 0; side->hist && node_lists_rails(side->node) && i < side->rail_count; i++)
		if (!(side->rail_hists[i] = new_hist()))
			return fail_memory(err);
	while (side->thread_count < threads_needed(side->node->settings, flow))
		if (worker_thread_init(side, side->thread_count++, err))
			return -1;
	return 0;
}

struct test_side *side_new(struct node *node, struct rail *only, const struct flow *flow, struct role role,
			   struct error *err)
{
	struct test_side *side =
		calloc(1, sizeof *side + threads_needed(node->settings, flow) * sizeof *side->threads);

	if (!side) {
		(void)fail_memory(err);
		return NULL;
	}
	side->node = node;
	side->rails = only ?: node->rails;
	side->rail_count = only ? 1 : node->rail_count;
	side->run.workers = node->settings->threads;
	if (set_up(side, flow, role, err) == 0)
		return side;
	side_free(side);
	return NULL;
}

void side_free(struct test_side *side)
{
	if (!side)
		return;
	for (unsigned i = 0; i < side->thread_count; i++)
		worker_thread_free(&side->threads[i]);
	for (int timer = 0; timer < TIMER_COUNT; timer++)
		close(side->run.timer_fd[timer]);
	free(side->hist);
	for (unsigned i = 0; i < side->rail_count; i++)
		free(side->rail_hists[i]);
	json_decref(side->usage.counters);
	close(side->wake_fd);
	close(side->ready_fd);
	free(side);
}

static void raise_flag(struct test_side *side, unsigned flag)
{
	for (unsigned i = 0; i < side->thread_count; i++)
		side->threads[i].worker->flags |= flag;
}

static void stop(void *subject, bool at_once)
{
	struct test_side *side = subject;

	raise_flag(side, at_once ? WORKER_QUIT : WORKER_STOP);
	if (at_once)
		eventfd_write(side->wake_fd, 1);
}

static int take_step(void *subject, unsigned index)
{
	struct test_side *side = subject;

	return worker_thread_step(&side->threads[index], side->step);
}

static struct rail *only_unfinished_rail(const struct test_side *side)
{
	struct rail *found = NULL;

	for_each_measuring_thread(thread, side) {
		if (thread->window.whole)
			continue;
		if (found && found != thread->rail)
			return NULL;
		found = thread->rail;
	}
	return found;
}

struct rail *side_failed_rail(const struct test_side *side)
{
	for (unsigned i = 0; i < side->thread_count; i++)
		if (error_held(&side->threads[i].worker->error))
			return side->threads[i].rail;
	return side->rail_count == 1 ? side->rails : only_unfinished_rail(side);
}

static int take_step_on_all(struct test_side *side, struct error *err)
{
	threads_run(side, side->thread_count, take_step, stop, err);
	for (unsigned i = 0; i < side->thread_count && !error_held(err); i++) {
		error_adopt(err, &side->threads[i].worker->error);
		if (side->rail_count > 1)
			rail_name_in_error(side->threads[i].rail, err);
	}
	return error_held(err) ? -1 : 0;
}

static double seconds_between(struct timeval from, struct timeval to)
{
	return (double)(to.tv_sec - from.tv_sec) + (double)(to.tv_usec - from.tv_usec) / 1e6;
}

static int run_with_usage(struct test_side *side, struct error *err)
{
	struct rusage before = { 0 }, after = { 0 };

	for_each_rail(rail, side)
		rail_begin_counters(rail);
	getrusage(RUSAGE_SELF, &before);
	int rc = take_step_on_all(side, err);

	getrusage(RUSAGE_SELF, &after);
	json_decref(side->usage.counters);
	side->usage = (struct usage){
		.measured = true,
		.user_seconds = seconds_between(before.ru_utime, after.ru_utime),
		.system_seconds = seconds_between(before.ru_stime, after.ru_stime),
	};
	for_each_rail(rail, side) {
		rail_end_counters(rail);
		side->usage.counters = counters_merge(side->usage.counters, rail->counters);
	}
	return rc;
}

static int work(void *subject, struct error *err)
{
	struct test_side *side = subject;

	if (side->step == SIDE_RUN && side->cfg.syncs)
		return run_with_usage(side, err);
	if (side->step != SIDE_CLOSE)
		return take_step_on_all(side, err);
	/* On one thread, so that it also works where no more can be started. */
	for (unsigned i = 0; i < side->thread_count; i++)
		worker_thread_close(&side->threads[i]);
	return 0;
}

uint64_t side_progress(struct test_side *side)
{
	uint64_t sum = 0;

	/* During a run the load's progress is left out, or it would hide a latency test that has stalled. */
	bool measuring = side->step == SIDE_RUN && side->finished_threads < side_measuring_threads(side);

	for (unsigned i = 0; i < (measuring ? side_measuring_threads(side) : side->thread_count); i++)
		sum += atomic_load_explicit(&side->threads[i].worker->progress, memory_order_relaxed);
	return sum;
}

static uint64_t progress(void *subject)
{
	return side_progress(subject) + memory_progress();
}

bool side_is_running(const struct test_side *side)
{
	return side->running_threads == side->thread_count;
}

static int poll_events(void *subject, struct pollfd *fds, struct error *err)
{
	static const unsigned flags[PHASE_COUNT] = { WORKER_STOP_WARMUP, WORKER_STOP };
	struct test_side *side = subject;
	uint64_t expirations;

	for (int timer = 0; timer < TIMER_COUNT; timer++) {
		fds++->fd = side->run.timer_fd[timer];
		if (read(side->run.timer_fd[timer], &expirations, sizeof expirations) <= 0)
			continue;
		if (timer != TIMER_READING)
			raise_flag(side, flags[timer]);
		else if (!side_take_reading(side))
			stop(side, true);
	}
	/* It only wakes the supervisor, so that the driver can see that the threads are running. */
	fds++->fd = side->announced ? -1 : side->ready_fd;
	side->announced = side_is_running(side);
	for_each_rail(rail, side) {
		struct device *device = &rail->device;

		fds++->fd = device->event_fd;
		if (device->event_fd >= 0 && device->transport->check_device(device, err))
			return -1;
	}
	return 0;
}

void side_resize(struct test_side *side, uint32_t size_bytes)
{
	config_resize(&side->cfg, size_bytes, &side->rails->device.caps);
	for (unsigned i = 0; i < side->thread_count; i++)
		side->threads[i].worker->cfg = config_share(&side->cfg, i);
}

struct task side_task(struct test_side *side, enum side_step step)
{
	static const char *const names[] = { "open", "connect", "greet", "arm", "run", "close" };
	bool on_the_wire = step == SIDE_HANDSHAKE || step == SIDE_RUN;

	side->step = step;
	side->running_threads = side->finished_threads = side->run.warm_workers =
		side->load_run.warm_workers = 0;
	side->run.stamp_every = 0;
	side->announced = side->cfg.leads;
	side->reading_asked = false;
	if (step == SIDE_RUN)
		side->readings = (struct readings){ .sum.opened_ticks = UINT64_MAX };
	side->run.first_reading_ns = side->sampler.take ? side->sampler.first_ns : UNSET;
	for (int timer = 0; timer < TIMER_COUNT && step == SIDE_RUN; timer++)
		run_set_timer(&side->run, timer, 0);
	eventfd_read(side->wake_fd, &(eventfd_t){ 0 });
	eventfd_read(side->ready_fd, &(eventfd_t){ 0 });
	for (unsigned i = 0; i < side->thread_count; i++) {
		side->threads[i].finished = false;
		side->threads[i].worker->flags = 0;
		side->threads[i].worker->progress = 0;
		side->threads[i].worker->error = (struct error){ 0 };
	}
	return (struct task){
		.step = names[step],
		.subject = side,
		.work = work,
		.progress = progress,
		.stop = stop,
		.poll_events = on_the_wire ? poll_events : NULL,
		.follows = (step == SIDE_HANDSHAKE && !config_challenges(&side->cfg)) ||
			   (step == SIDE_RUN && !side->cfg.times),
		.cleans_up = step == SIDE_CLOSE,
	};
}
