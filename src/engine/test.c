/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs each step of an end on all its threads. */
#include "engine/test.h"

#include "engine/collect.h"
#include "engine/worker_thread.h"
#include "host/counters.h"
#include "memory/cuda.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { WARMUP_OPERATIONS = 1000, DEFAULT_INTERVALS = 10 };
#define WARMUP_NS (100 * MILLISECOND)

static void plan_work(struct run *run, const struct shape *shape)
{
	const struct settings *s = shape->settings;
	struct amount *warmup = &run->work[PHASE_WARMUP];

	uint64_t usual_ns = s->interval_ns == UNSET ? DEFAULT_TIME_NS : DEFAULT_INTERVALS * s->interval_ns;

	run->work[PHASE_MEASURE] =
		(struct amount){ s->count,
				 s->count == UNSET && !s->forever ? given_or(s->time_ns, usual_ns) : UNSET };
	*warmup = s->warmup;
	if (warmup->count == UNSET && warmup->ns == UNSET)
		*warmup = shape->foreign
				  ? (struct amount){ 0, UNSET }
				  : (struct amount){ clamp(WARMUP_OPERATIONS / shape->queues, 1, s->count),
						     WARMUP_NS };
}

/* Each adapter must be able to take its part; the one that can take least sets the shape. */
static int resolve(struct shape *shape, const struct station *station, const struct flow *flow,
		   struct stance stance, struct error *err)
{
	struct shape other;

	if (shape_resolve(shape, station->device.settings, flow, &station->device.can, stance, err))
		return -1;
	for (unsigned i = 1; i < station->device_count; i++) {
		if (shape_resolve(&other, station->device.settings, flow, &station->devices[i].can, stance,
				  err))
			return -1;
		if (other.depth < shape->depth || other.recv_depth < shape->recv_depth ||
		    other.size_bytes < shape->size_bytes)
			*shape = other;
	}
	return 0;
}

static int plan_load(struct end *end, struct stance stance, struct error *err)
{
	struct flow flow = flow_for_load(end->shape.settings);

	end->load_settings = settings_for_load(end->shape.settings);
	end->load_run = (struct run){ { { 0, UNSET }, { UNSET, UNSET } }, UNSET, { -1, -1, -1 }, .lanes = 1 };
	return shape_resolve(&end->load_shape, &end->load_settings, &flow, &end->station->device.can, stance,
			     err);
}

/* Each is tried whatever became of the others, so that end_free() closes none that is not ours. */
static int open_descriptors(struct end *end, struct error *err)
{
	int *events[] = { &end->wake_fd, &end->ready_fd }, rc = 0;

	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		if ((*events[i] = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) < 0)
			rc = fail(err, "system", NULL, "cannot make an event descriptor: %m");
	for (int timer = 0; timer < TIMER_COUNT; timer++)
		if ((end->run.timer_fd[timer] = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC)) <
		    0)
			rc = fail(err, "system", NULL, "cannot make a timer: %m");
	return rc;
}

struct end *end_new(struct station *station, const struct flow *flow, struct stance stance, struct error *err)
{
	const struct settings *settings = station->device.settings;
	unsigned strands = settings->threads + flow->loaded;
	struct shape shape;

	if (resolve(&shape, station, flow, stance, err))
		return NULL;
	struct end *end = calloc(1, sizeof *end + strands * sizeof *end->strands);

	if (!end) {
		(void)fail_memory(err);
		return NULL;
	}
	end->station = station;
	end->shape = shape;
	end->run.lanes = settings->threads;
	plan_work(&end->run, &shape);
	int rc = open_descriptors(end, err);

	if (shape_samples(&shape) && !(end->hist = new_hist()))
		rc = fail_memory(err);

	if (!rc && flow->loaded)
		rc = plan_load(end, stance, err);
	for (; !rc && end->strand_count < strands; end->strand_count++)
		rc = strand_init(end, end->strand_count, err);
	if (!rc)
		return end;
	end_free(end);
	return NULL;
}

void end_free(struct end *end)
{
	if (!end)
		return;
	for (unsigned i = 0; i < end->strand_count; i++)
		strand_free(&end->strands[i]);
	for (int timer = 0; timer < TIMER_COUNT; timer++)
		close(end->run.timer_fd[timer]);
	free(end->hist);
	json_decref(end->costs);
	close(end->wake_fd);
	close(end->ready_fd);
	free(end);
}

static void raise_flag(struct end *end, unsigned flag)
{
	for (unsigned i = 0; i < end->strand_count; i++)
		end->strands[i].lane->flags |= flag;
}

static void stop(void *subject, bool at_once)
{
	struct end *end = subject;

	raise_flag(end, at_once ? LANE_QUIT : LANE_STOP);
	if (at_once)
		eventfd_write(end->wake_fd, 1);
}

static void *take_step(void *argument)
{
	struct strand *strand = argument;

	if (strand_step(strand, strand->end->step))
		stop(strand->end, true);
	return NULL;
}

static int take_step_on_all(struct end *end, struct error *err)
{
	unsigned started = 1;

	for (; started < end->strand_count; started++) {
		errno = pthread_create(&end->strands[started].thread, NULL, take_step,
				       &end->strands[started]);
		if (errno) {
			error_set(err, "system", "lower --threads", "cannot start a thread: %m");
			stop(end, true);
			break;
		}
	}
	take_step(&end->strands[0]);
	for (unsigned i = 0; i < started; i++) {
		if (i)
			pthread_join(end->strands[i].thread, NULL);
		if (error_held(&end->strands[i].lane->error))
			error_adopt(err, &end->strands[i].lane->error);
	}
	return error_held(err) ? -1 : 0;
}

/* On one thread, so that it also works where no more can be started. */
static int close_all(struct end *end)
{
	for (unsigned i = 0; i < end->strand_count; i++)
		strand_step(&end->strands[i], END_CLOSE);
	return 0;
}

static json_t *read_counters(const struct station *station)
{
	const struct port *ports[MAX_RAILS];
	size_t count = 0;

	for (unsigned i = 0; i < station->device_count; i++)
		if (!station_repeats_port(station, i))
			ports[count++] = &station->devices[i].port;
	return counters_read(ports, count);
}

static int work(void *subject, struct error *err)
{
	struct end *end = subject;

	if (end->step == END_CLOSE)
		return close_all(end);
	if (end->step != END_RUN || end->shape.foreign)
		return take_step_on_all(end, err);
	json_t *before = read_counters(end->station);
	int rc = take_step_on_all(end, err);
	json_t *after = read_counters(end->station);

	json_decref(end->costs);
	end->costs = counters_change(before, after);
	json_decref(before);
	json_decref(after);
	return rc;
}

uint64_t end_progress(struct end *end)
{
	uint64_t sum = 0;

	/* During a run the load's progress is left out, or it would hide a probe that has stalled. */
	bool probing = end->step == END_RUN && end->finished_strands < end_measuring_strands(end);

	for (unsigned i = 0; i < (probing ? end_measuring_strands(end) : end->strand_count); i++)
		sum += atomic_load_explicit(&end->strands[i].lane->progress, memory_order_relaxed);
	return sum;
}

static uint64_t progress(void *subject)
{
	return end_progress(subject) + cuda_progress();
}

bool end_is_running(const struct end *end)
{
	return end->running_strands == end->strand_count;
}

static int tend(void *subject, struct pollfd *fds, struct error *err)
{
	static const unsigned flags[PHASE_COUNT] = { LANE_STOP_WARMUP, LANE_STOP };
	struct end *end = subject;
	struct station *station = end->station;
	uint64_t expirations;

	for (int timer = 0; timer < TIMER_COUNT; timer++) {
		fds++->fd = end->run.timer_fd[timer];
		if (read(end->run.timer_fd[timer], &expirations, sizeof expirations) <= 0)
			continue;
		if (timer != TIMER_READING)
			raise_flag(end, flags[timer]);
		else if (!collect_reading(end))
			stop(end, true);
	}
	/* It only wakes the supervisor, so that the driver can see that the threads are running. */
	fds++->fd = end->announced ? -1 : end->ready_fd;
	end->announced = end_is_running(end);
	for (struct device *device = station->devices; device < station->devices + station->device_count;
	     device++) {
		fds++->fd = device->event_fd;
		if (device->event_fd >= 0 && device->transport->check_device(device, err))
			return -1;
	}
	return 0;
}

void end_resize(struct end *end, uint32_t size_bytes)
{
	shape_resize(&end->shape, size_bytes, &end->station->device.can);
	for (unsigned i = 0; i < end->strand_count; i++)
		end->strands[i].lane->shape = shape_share(&end->shape, i);
}

struct task end_task(struct end *end, enum end_step step)
{
	static const char *const names[] = { "open", "connect", "greet", "arm", "run", "close" };
	bool on_the_wire = step == END_GREET || step == END_RUN;

	end->step = step;
	end->running_strands = end->finished_strands = end->run.warm_lanes = end->load_run.warm_lanes = 0;
	end->announced = end->shape.leads;
	end->reading_asked = false;
	if (step == END_RUN)
		end->readings = (struct readings){ .sum.opened_ticks = UINT64_MAX };
	end->run.first_reading_ns = end->sampler.take ? end->sampler.first_ns : UNSET;
	for (int timer = 0; timer < TIMER_COUNT && step == END_RUN; timer++)
		run_set_timer(&end->run, timer, 0);
	eventfd_read(end->wake_fd, &(eventfd_t){ 0 });
	eventfd_read(end->ready_fd, &(eventfd_t){ 0 });
	for (unsigned i = 0; i < end->strand_count; i++) {
		end->strands[i].finished = false;
		end->strands[i].lane->flags = 0;
		end->strands[i].lane->progress = 0;
		end->strands[i].lane->error = (struct error){ 0 };
	}
	return (struct task){
		.step = names[step],
		.subject = end,
		.work = work,
		.progress = progress,
		.stop = stop,
		.tend = on_the_wire ? tend : NULL,
		.follows = step == END_GREET ? !shape_challenges(&end->shape)
					     : step == END_RUN && !end->shape.leads && !end->shape.foreign,
		.cleans_up = step == END_CLOSE,
	};
}
