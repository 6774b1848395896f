/* SPDX-License-Identifier: BSD-2-Clause */
/* The steps of a side, as one thread takes them. */
#include "engine/worker_thread.h"

#include "loop/open_loop.h"
#include "loop/phases.h"
#include "loop/sync.h"
#include "loop/verify.h"
#include "loop/walk.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Zeroed, and on cache lines of its own, twice the usual size since some CPUs fetch them in pairs. */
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
static void choose_cpus(struct worker_thread *thread)
{
	static const struct list none;
	const struct node *node = thread->side->node;
	const struct test_config *cfg = &thread->side->cfg;
	const struct list *peers = cfg->peer_polls || cfg->loaded ? &node->peer_cpus : &none;

	if (cfg->settings->cpus.count)
		CPU_SET(thread->cpu, &thread->cpus);
	else
		thread->cpus = cpus_around(thread->cpu, thread->rail->numa_node, &node->cpus, peers);
}

int worker_thread_init(struct test_side *side, unsigned index, struct error *err)
{
	struct node *node = side->node;
	unsigned measuring = side_measuring_threads(side);
	bool load = index >= measuring;
	struct rail *rail = &side->rails[index % side->rail_count];
	const struct transport *transport = rail->device.transport;
	struct test_config cfg =
		load ? config_share(&side->load_cfg, index - measuring) : config_share(&side->cfg, index);
	uint32_t keys = cfg.regions > 1 ? cfg.queues * cfg.regions : 0;
	struct worker_thread *thread = &side->threads[index];
	struct worker *worker = allocate_apart(transport->worker_bytes);

	*thread = (struct worker_thread){
		.side = side,
		.worker = worker,
		.ours = address_new(cfg.queues, keys),
		.theirs = address_new(cfg.queues, keys),
		.rail = rail,
		.run = load ? &side->load_run : &side->run,
		.cpu = node->cpus.item[index],
	};
	if (!worker || !thread->ours || !thread->theirs ||
	    !(worker->queues = allocate_apart(cfg.queues * transport->queue_bytes)))
		return fail_memory(err);
	choose_cpus(thread);
	worker->cfg = cfg;
	worker->loops = &transport->loops;
	worker->queue_bytes = transport->queue_bytes;
	worker->clock = node->clock;
	worker->clock_cost_ticks = node->clock_cost_ticks;
	worker->off_cpu.may_sleep = cfg.settings->events || rail->device.port.link == LINK_IP;
	worker->wake_fd = side->wake_fd;
	worker->wait_limit_ns = worker->next_mark = worker->goal = UNSET;
	worker->turn = worker->queues;
	for (uint32_t i = 0; i < cfg.queues; i++)
		worker_queue(worker, i)->neighbour = worker_queue(worker, (i + 1) % cfg.queues);
	return 0;
}

void worker_thread_free(struct worker_thread *thread)
{
	if (thread->worker) {
		free(thread->worker->hist);
		free(thread->worker->read_hist);
		free(thread->worker->slowest);
		free(thread->worker->log);
		free(thread->worker->mix);
		free(thread->worker->scratch);
		free(thread->worker->queues);
	}
	free(thread->worker);
	free(thread->ours);
	free(thread->theirs);
}

static int open_buffer(struct worker_thread *thread, struct buffer *buffer)
{
	struct worker *worker = thread->worker;
	const struct settings *settings = worker->cfg.settings;
	enum memory_kind memory =
		settings_on_gpu(settings) ? thread->rail->memory : settings_memory(settings);
	uint64_t bytes = worker->cfg.queues * worker->cfg.area_bytes;

	if (settings->mmap_path)
		return buffer_map(buffer, bytes, settings->mmap_path,
				  settings->mmap_offset +
					  roundup(worker->source.bytes, (size_t)getpagesize()),
				  &worker->error);
	struct buffer_request request = { bytes, thread->rail->numa_node, .managed = settings->managed,
					  .pcie_mapping = settings->pcie_mapping,
					  .progress = &worker->progress };

	return buffer_open(buffer, memory, &request, &worker->error);
}

/* A mapped file is sent as it is, and an atomic operation's values start at zero. */
static int fill_payload(struct worker *worker)
{
	const struct settings *settings = worker->cfg.settings;
	struct buffer *sent = worker->cfg.op == OP_READ ? &worker->target : &worker->source;
	uint32_t word = htobe32(settings->payload_word);

	if (!sent->base)
		return 0;
	if (settings->payload_word != UNSET)
		return buffer_fill(sent, (uint8_t *)&word, sizeof word, &worker->progress, &worker->error);
	if (!settings->payload_bytes && (settings->mmap_path || op_is_atomic(worker->cfg.op)))
		return 0;
	return buffer_fill(sent, settings->payload, settings->payload_bytes, &worker->progress,
			   &worker->error);
}

static int open_records(struct worker *worker)
{
	uint64_t room = worker->cfg.settings->log_samples;

	if (config_samples(&worker->cfg) &&
	    (!(worker->hist = new_hist()) || !(worker->read_hist = new_hist()) ||
	     !(worker->slowest = allocate_apart(sizeof *worker->slowest))))
		return fail_memory(&worker->error);
	if (room && (room > SIZE_MAX / 16 || !(worker->log = allocate_apart(room * sizeof *worker->log))))
		return fail_memory(&worker->error);
	worker->log_room = room;
	return 0;
}

/* Small messages of a stream take turns over as many slots as fit a page. */
static void lay_out_slots(struct worker *worker)
{
	const struct test_config *cfg = &worker->cfg;
	uint64_t stride = config_stride_bytes(cfg);
	uint64_t slots = cfg->test == TEST_BW ? MAX(ROTATION_BYTES / stride, 1) : 1;

	worker->stride_bytes = stride;
	worker->slot_mask = (1U << (63 - __builtin_clzll(slots))) - 1;
}

static int open_memory(struct worker_thread *thread)
{
	struct worker *worker = thread->worker;
	const struct test_config *cfg = &worker->cfg;
	bool has_target = cfg->peer_sends || (settings_qp(cfg->settings)->datagram && cfg->recv_depth);

	if ((cfg->sends && open_buffer(thread, &worker->source)) ||
	    (has_target && open_buffer(thread, &worker->target)) || fill_payload(worker))
		return -1;
	for (size_t i = 0; i < cfg->queues; i++) {
		worker_queue(worker, i)->source =
			worker->source.base ? worker->source.base + i * cfg->area_bytes : NULL;
		worker_queue(worker, i)->target =
			worker->target.base ? worker->target.base + i * cfg->area_bytes : NULL;
	}
	/* The file's bytes would pass for a message. */
	if (worker->target.base && config_watches(cfg) && cfg->settings->mmap_path)
		memset(worker->target.base, 0, worker->target.bytes);
	lay_out_slots(worker);
	if (open_records(worker) || walk_deal_mix(worker))
		return -1;
	if (cfg->verifies)
		return verify_start(worker);
	return cfg->open_loop ? open_loop_start(worker) : 0;
}

/* A latency test starts once the load has filled each path, which its first completions show. */
static void wait_for_load(const struct test_side *side, struct worker *worker)
{
	for_each_load_thread(load, side)
		while (load->worker->progress < load->worker->cfg.signal_every &&
		       !(worker_flags(worker) & (WORKER_QUIT | WORKER_STOP)))
			usleep(100);
}

/* It is taken off every sample, so it is the least seen, on the CPU that will take them. */
static void time_clock(struct worker *worker)
{
	enum { READINGS = 64 };
	uint64_t before = rdmm_clock_read(&worker->clock);

	for (int i = 0; i < READINGS; i++) {
		uint64_t now = rdmm_clock_read(&worker->clock);

		worker->clock_cost_ticks = MIN(worker->clock_cost_ticks, now - before);
		before = now;
	}
}

static int run(struct worker_thread *thread)
{
	struct test_side *side = thread->side;
	struct worker *worker = thread->worker;
	int rc = 0;

	if (worker->cfg.settings->events)
		worker->flags |= WORKER_SLEEPS;
	if (worker->cfg.settings->events && side->sampler.take &&
	    (side_has_intervals(side) || !worker->cfg.syncs))
		worker->flags |= WORKER_SLEEPS_BRIEFLY;
	if (side_has_intervals(side) && worker->cfg.test == TEST_BW)
		worker->flags |= WORKER_TIMES_STALLS;
	if (worker->cfg.loaded && worker->cfg.leads)
		wait_for_load(side, worker);
	worker->tick_ns = rdmm_clock_tick_ns(&worker->clock);
	if (config_samples(&worker->cfg))
		time_clock(worker);
	if (node_is_crowded(side->node) || worker->cfg.settings->yields)
		worker->flags |= WORKER_YIELDS;
	if (++side->running_threads == side->thread_count && !worker->cfg.leads)
		eventfd_write(side->ready_fd, 1);
	worker_start_off_cpu(worker);
	if (worker->cfg.polls) {
		rc = phases_run(worker, thread->run, &thread->window);
		worker_update_off_cpu(worker);
	} else if (worker->cfg.syncs) {
		rc = worker_wait_for(worker, -1, -1);
	}
	thread->window.off_cpu_ns = worker->off_cpu.total_ns;
	thread->window.longest_off_cpu_ns = worker->off_cpu.longest_ns;
	thread->finished = true;
	if (worker->cfg.loaded && ++side->finished_threads == side_measuring_threads(side))
		for_each_load_thread(load, side)
			load->worker->flags |= WORKER_STOP;
	return rc;
}

static int take_step(struct worker_thread *thread, enum side_step step)
{
	const struct transport *transport = thread->rail->device.transport;
	struct worker *worker = thread->worker;

	switch (step) {
	case SIDE_OPEN:
		if (open_memory(thread))
			return -1;
		thread->opened = true;
		return transport->open(worker, &thread->rail->device)
			       ? -1
			       : transport->describe(worker, thread->ours);
	case SIDE_CONNECT:
		return transport->connect(worker, thread->theirs) ? -1
								  : transport->describe(worker, thread->ours);
	case SIDE_HANDSHAKE:
		worker->flags |= WORKER_NAPS;
		return sync_handshake(worker);
	case SIDE_ARM:
		lay_out_slots(worker);
		return transport->arm(worker, thread->theirs);
	default:
		return run(thread);
	}
}

void worker_thread_close(struct worker_thread *thread)
{
	if (thread->opened)
		thread->rail->device.transport->close(thread->worker);
	thread->opened = false;
	buffer_close(&thread->worker->source);
	buffer_close(&thread->worker->target);
}

int worker_thread_step(struct worker_thread *thread, enum side_step step)
{
	/* Also while setting up, so that the memory which the thread will use is first touched near it. */
	if (cpu_confine(thread->cpu, &thread->cpus, &thread->worker->error))
		return -1;
	int rc = take_step(thread, step);

	thread->last_cpu = sched_getcpu();
	return rc;
}
