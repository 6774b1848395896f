/* SPDX-License-Identifier: BSD-2-Clause */
/* The steps of an end, as one thread takes them. */
#include "engine/worker_thread.h"

#include "loop/foreign.h"
#include "loop/open_loop.h"
#include "loop/phases.h"
#include "loop/sync.h"
#include "loop/verify.h"
#include "loop/walk.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Zeroed, and on cache lines of its own, twice the usual size since some processors fetch them in pairs. */
static void *allocate_apart(size_t bytes)
{
	enum { ALIGNMENT = 2 * CACHE_LINE };
	void *memory = aligned_alloc(ALIGNMENT, roundup(bytes, ALIGNMENT));

	return memory ? memset(memory, 0, bytes) : NULL;
}

struct rdmm_hist *new_hist(void)
{
	void *memory = allocate_apart(rdmm_hist_bytes(HIST_PRECISION));

	return memory ? rdmm_hist_init(memory, HIST_PRECISION) : NULL;
}

/* A thread may leave its CPU for an idle one, unless --cpu named it. A peer that only sleeps needs none. */
static void choose_cpus(struct strand *strand)
{
	static const struct list none;
	const struct station *station = strand->end->station;
	const struct shape *shape = &strand->end->shape;
	const struct list *peers = shape->peer_polls || shape->loaded ? &station->peer_cpus : &none;

	if (shape->settings->cpus.count)
		CPU_SET(strand->cpu, &strand->cpus);
	else
		strand->cpus = cpus_around(strand->cpu, strand->node, &station->cpus, peers);
}

int strand_init(struct end *end, unsigned index, struct error *err)
{
	struct station *station = end->station;
	bool load = index == end_measuring_strands(end);
	unsigned rail = load ? 0 : index % station->device_count;
	const struct transport *transport = station->device.transport;
	struct shape shape = load ? end->load_shape : shape_share(&end->shape, index);
	uint32_t keys = shape.regions > 1 ? shape.queues * shape.regions : 0;
	struct strand *strand = &end->strands[index];
	struct lane *lane = allocate_apart(transport->lane_bytes);

	*strand = (struct strand){ end,
				   lane,
				   address_new(shape.queues, keys),
				   address_new(shape.queues, keys),
				   &station->devices[rail],
				   load ? &end->load_run : &end->run,
				   station->cpus.item[index],
				   station->nodes[rail] };
	if (!lane || !strand->ours || !strand->theirs ||
	    !(lane->queues = allocate_apart(shape.queues * transport->queue_bytes)))
		return fail_memory(err);
	choose_cpus(strand);
	lane->shape = shape;
	lane->loops = &transport->loops;
	lane->queue_bytes = transport->queue_bytes;
	lane->clock = station->clock;
	lane->clock_cost_ticks = station->clock_cost_ticks;
	lane->off_cpu.may_sleep = shape.settings->events || strand->device->port.link == LINK_IP;
	lane->wake_fd = end->wake_fd;
	lane->patience_ns = lane->next_mark = lane->goal = UNSET;
	lane->turn = lane->queues;
	for (uint32_t i = 0; i < shape.queues; i++)
		lane_queue(lane, i)->neighbour = lane_queue(lane, (i + 1) % shape.queues);
	return 0;
}

void strand_free(struct strand *strand)
{
	if (strand->lane) {
		free(strand->lane->hist);
		free(strand->lane->read_hist);
		free(strand->lane->log);
		free(strand->lane->mix);
		free(strand->lane->scratch);
		free(strand->lane->queues);
	}
	free(strand->lane);
	free(strand->ours);
	free(strand->theirs);
}

static int open_buffer(struct strand *strand, struct buffer *buffer)
{
	struct lane *lane = strand->lane;

	const struct settings *settings = lane->shape.settings;
	uint64_t bytes = lane->shape.queues * lane->shape.area_bytes;

	if (settings->tuning.mapped_path)
		return buffer_map(buffer, bytes, settings->tuning.mapped_path,
				  settings->tuning.mapped_offset +
					  roundup(lane->source.bytes, (size_t)getpagesize()),
				  &lane->error);
	return buffer_open(buffer, bytes, settings->memory, strand->node, &lane->progress, &lane->error);
}

/* A mapped file is sent as it is, and an atomic operation's values start at zero. */
static int fill_payload(struct lane *lane)
{
	const struct tuning *tuning = &lane->shape.settings->tuning;
	struct buffer *sent = lane->shape.op == OP_READ ? &lane->target : &lane->source;

	if (!sent->base || (!tuning->payload_bytes && (tuning->mapped_path || op_is_atomic(lane->shape.op))))
		return 0;
	return buffer_fill(sent, tuning->payload, tuning->payload_bytes, &lane->progress, &lane->error);
}

static int open_records(struct lane *lane)
{
	uint64_t log_room = lane->shape.settings->tuning.log_samples;

	if (shape_samples(&lane->shape) && (!(lane->hist = new_hist()) || !(lane->read_hist = new_hist())))
		return fail_memory(&lane->error);
	if (log_room &&
	    (log_room > SIZE_MAX / 16 || !(lane->log = allocate_apart(log_room * sizeof *lane->log))))
		return fail_memory(&lane->error);
	lane->log_room = log_room;
	return 0;
}

/* Small messages of a stream take turns over as many slots as fit a page. */
static void lay_out_slots(struct lane *lane)
{
	const struct shape *shape = &lane->shape;
	uint64_t stride = shape_stride_bytes(shape);
	uint64_t slots = shape->test == TEST_BW ? MAX(ROTATION_BYTES / stride, 1) : 1;

	lane->stride_bytes = stride;
	lane->slot_mask = (1U << (63 - __builtin_clzll(slots))) - 1;
}

static int open_memory(struct strand *strand)
{
	struct lane *lane = strand->lane;
	const struct shape *shape = &lane->shape;
	bool has_target = shape->peer_sends || (shape_header_bytes(shape) && shape->recv_depth);

	if ((shape->sends && open_buffer(strand, &lane->source)) ||
	    (has_target && open_buffer(strand, &lane->target)))
		return -1;
	if (fill_payload(lane))
		return -1;
	for (size_t i = 0; i < shape->queues; i++) {
		lane_queue(lane, i)->source =
			lane->source.base ? lane->source.base + i * shape->area_bytes : NULL;
		lane_queue(lane, i)->target =
			lane->target.base ? lane->target.base + i * shape->area_bytes : NULL;
	}
	if (lane->target.base && shape_watches(shape) && shape->settings->tuning.mapped_path)
		memset(lane->target.base, 0,
		       lane->target.bytes); /* or the file's bytes would pass for a message */
	lay_out_slots(lane);
	return open_records(lane) ?: walk_deal_mix(lane) ?: shape->verifies ? verify_start(lane) : shape->open_loop ? openloop_start(lane) : 0;
}

static int open_strand(struct strand *strand, struct device *device)
{
	if (open_memory(strand))
		return -1;
	strand->opened = true;
	return device->transport->open(strand->lane, device)
		       ?: device->transport->describe(strand->lane, strand->ours);
}

/* A probe starts once the load has filled the path, which its first completions show. */
static void wait_for_load(const struct end *end, struct lane *lane)
{
	struct lane *load = end->strands[end_measuring_strands(end)].lane;

	while (load->progress < load->shape.signal_every && !(lane_flags(lane) & (LANE_QUIT | LANE_STOP)))
		usleep(100);
}

/* It is taken off every sample, so it is the least seen, on the CPU that will take them. */
static void time_clock(struct lane *lane)
{
	enum { READINGS = 64 };
	uint64_t before = rdmm_clock_read(&lane->clock);

	for (int i = 0; i < READINGS; i++) {
		uint64_t now = rdmm_clock_read(&lane->clock);

		lane->clock_cost_ticks = MIN(lane->clock_cost_ticks, now - before);
		before = now;
	}
}

static int run(struct strand *strand)
{
	struct end *end = strand->end;
	struct lane *lane = strand->lane;

	if (lane->shape.settings->events)
		lane->flags |= LANE_SLEEPS;
	if (lane->shape.settings->events && end->sampler.take &&
	    (end_has_intervals(end) || lane->shape.foreign))
		lane->flags |= LANE_DOZES;
	if (end_has_intervals(end) && lane->shape.test == TEST_BW)
		lane->flags |= LANE_TIMES_STALLS;
	if (lane->shape.loaded && lane->shape.leads)
		wait_for_load(end, lane);
	lane->tick_ns = rdmm_clock_tick_ns(&lane->clock);
	if (shape_samples(&lane->shape))
		time_clock(lane);
	if (end->station->crowded)
		lane->flags |= LANE_YIELDS;
	if (++end->running_strands == end->strand_count && !lane->shape.leads)
		eventfd_write(end->ready_fd, 1);
	lane_start_off_cpu(lane);
	int rc = lane->shape.foreign ? foreign_play(lane, strand->run, &strand->window)
		 : lane->shape.polls ? script_play(lane, strand->run, &strand->window)
				     : lane_wait_for(lane, -1, -1);

	if (lane->shape.polls)
		lane_update_off_cpu(lane);
	strand->window.off_cpu_ns = lane->off_cpu.total_ns;
	strand->window.longest_off_cpu_ns = lane->off_cpu.longest_ns;
	strand->finished = true;
	if (lane->shape.loaded && ++end->finished_strands == end_measuring_strands(end))
		end->strands[end_measuring_strands(end)].lane->flags |= LANE_STOP;
	return rc;
}

static int take_step(struct strand *strand, enum end_step step)
{
	struct device *device = strand->device;
	struct lane *lane = strand->lane;

	switch (step) {
	case END_OPEN:
		return open_strand(strand, device);
	case END_CONNECT:
		return device->transport->connect(lane, strand->theirs)
			       ?: device->transport->describe(lane, strand->ours);
	case END_GREET:
		lane->flags |= LANE_NAPS;
		return notes_greet(lane) < 0 ? -1 : 0;
	case END_ARM:
		lay_out_slots(lane);
		return device->transport->arm(lane, strand->theirs);
	case END_RUN:
		return run(strand);
	default:
		if (strand->opened)
			device->transport->close(lane);
		strand->opened = false;
		buffer_close(&lane->source);
		buffer_close(&lane->target);
		return 0;
	}
}

int strand_step(struct strand *strand, enum end_step step)
{
	if (step == END_CLOSE)
		return take_step(strand, step);
	/* Also while setting up, so that the memory which the thread will use is first touched near it. */
	if (cpu_confine(strand->cpu, &strand->cpus, &strand->lane->error))
		return -1;
	int rc = take_step(strand, step);

	strand->last_cpu = sched_getcpu();
	return rc;
}
