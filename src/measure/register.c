/* SPDX-License-Identifier: BSD-2-Clause */
/* Times registering and deregistering one buffer. */
#include "measure/register.h"

#include "host/machine.h"
#include "memory/buffer.h"
#include "result/result.h"
#include "transport/registrar.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { FEWEST_SAMPLES = 3 };

struct bench {
	struct registration *job;
	const struct registrar *registrar;
	void *own;
	struct buffer buffer;
	struct rdmm_hist *registering, *deregistering;
};

static int drop_pages(const struct buffer *buffer, struct error *err)
{
	if (madvise(buffer->base, buffer->bytes, MADV_DONTNEED))
		return fail(err, "unsupported", NULL, "this kernel cannot take such pages back: %m");
	return 0;
}

/* Ordinary pages must not turn into transparent huge ones, which cost far less to register. */
static int get_memory(struct bench *b, struct error *err)
{
	struct registration *job = b->job;
	struct error why = { 0 };

	if (buffer_open(&b->buffer, job->size_bytes, job->memory, job->node->rails->numa_node, &job->progress,
			&why))
		return job->memory == MEMORY_HUGE
			       ? fail(err, "unsupported", NULL, "too few huge pages are free; %s", why.remedy)
			       : fail(err, why.code, "lower --size", "%s", why.message);
	if (job->memory != MEMORY_HUGE) {
		madvise(b->buffer.base, b->buffer.bytes, MADV_NOHUGEPAGE);
		if (drop_pages(&b->buffer, err))
			return -1;
	}
	if (!job->untouched)
		return buffer_fill(&b->buffer, NULL, 0, &job->progress, err);
	return 0;
}

static int refuse(const struct registration *job, const char *what, int cause, struct error *err)
{
	errno = cause;
	if (cause == EOPNOTSUPP)
		return fail(err, "unsupported", NULL, "%s cannot %s of this kind",
			    job->node->rails->device.port.device, what);
	return machine_blame_memlock(what, job->size_bytes, err)
		       ?: fail(err, "device", NULL, "cannot %s of %s: %m", what,
			       show_bytes(job->size_bytes).text);
}

static int sample(struct bench *b, struct error *err)
{
	const struct rdmm_clock *clock = &b->job->node->clock;

	if (b->job->untouched && drop_pages(&b->buffer, err))
		return -1;
	uint64_t began = rdmm_clock_read(clock);
	int cause = b->registrar->reg_mr(b->own, b->buffer.base, b->job->size_bytes);
	uint64_t registered = rdmm_clock_read(clock);

	if (cause)
		return refuse(b->job, "register memory", cause, err);
	cause = b->registrar->dereg_mr(b->own);
	uint64_t deregistered = rdmm_clock_read(clock);

	if (cause)
		return refuse(b->job, "deregister memory", cause, err);
	rdmm_hist_add(b->registering, registered - began);
	rdmm_hist_add(b->deregistering, deregistered - registered);
	return 0;
}

static int take_samples(struct bench *b, struct error *err)
{
	struct registration *job = b->job;
	uint64_t began_ns = rdmm_monotonic_ns();
	int rc = 0;

	for (uint64_t taken = 0; !rc && !job->stopping && taken < job->work.count; taken++, job->progress++) {
		if (taken >= FEWEST_SAMPLES && rdmm_monotonic_ns() - began_ns >= job->work.ns)
			break;
		rc = sample(b, err);
	}
	job->registering = latency_to_json(b->registering, rdmm_clock_tick_ns(&job->node->clock));
	job->deregistering = latency_to_json(b->deregistering, rdmm_clock_tick_ns(&job->node->clock));
	return rc;
}

static int work(void *subject, struct error *err)
{
	struct registration *job = subject;
	struct device *device = &job->node->rails->device;
	struct bench b = { job, device->transport->registrar ?: &verbs_registrar };
	size_t hist_bytes = rdmm_hist_bytes(HIST_PRECISION);
	char *memory = malloc(2 * hist_bytes);

	if (!memory)
		return fail_memory(err);
	b.registering = rdmm_hist_init(memory, HIST_PRECISION);
	b.deregistering = rdmm_hist_init(memory + hist_bytes, HIST_PRECISION);
	int rc = cpu_pin(job->node->cpus.item[0], err);

	rc = rc ?: b.registrar->open(device, job->on_demand, &b.own, err);
	rc = rc ?: get_memory(&b, err);
	rc = rc ?: take_samples(&b, err);
	buffer_close(&b.buffer);
	b.registrar->close(b.own);
	free(memory);
	return rc;
}

static uint64_t progress(void *subject)
{
	return ((struct registration *)subject)->progress;
}

static void stop(void *subject, bool at_once)
{
	(void)at_once;
	((struct registration *)subject)->stopping = true;
}

struct task registration_task(struct registration *registration)
{
	return (struct task){ "register", registration, work, progress, stop };
}
