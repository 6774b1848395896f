/* SPDX-License-Identifier: BSD-2-Clause */
/* Registers all memory: a worker's buffers, with the least access that will do, and `register`'s. */
#include "host/machine.h"
#include "transport/registrar.h"
#include "transport/verbs/verbs.h"
#include "util/text.h"

#include <dlfcn.h>

struct ibv_mr *mr_register(struct ibv_pd *pd, void *base, size_t bytes, unsigned access)
{
	return ibv_reg_mr(pd, base, bytes, access);
}

int mr_deregister(struct ibv_mr *mr)
{
	return mr ? verbs_errno(ibv_dereg_mr(mr)) : 0;
}

int verbs_cannot(struct verbs_worker *worker, const char *what)
{
	const struct worker *base = &worker->base;
	uint64_t needed = (uint64_t)(base->source.bytes + base->target.bytes) * base->cfg.settings->threads;
	const char *name = worker->device->port.device;

	if (errno == EOPNOTSUPP || errno == ENOSYS)
		return fail(&worker->base.error, "unsupported", NULL, "%s cannot %s", name, what);
	if (machine_blame_memlock(what, needed, &worker->base.error))
		return -1;
	return fail(&worker->base.error, "device", NULL, "cannot %s on %s: %m", what, name);
}

unsigned verbs_remote_access(const struct test_config *cfg)
{
	if (cfg->credited)
		return cfg->sends ? IBV_ACCESS_REMOTE_WRITE : 0;
	if (!cfg->peer_sends || op_is_send(cfg->op))
		return 0;
	if (op_is_atomic(cfg->op))
		return IBV_ACCESS_REMOTE_ATOMIC;
	unsigned marks = cfg->settings->marks ? IBV_ACCESS_REMOTE_ATOMIC : 0;

	return marks | (cfg->op == OP_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE);
}

/* Newer than the headers that we build with. libmlx5 is loaded already if the adapter is its own. */
static struct ibv_mr *register_data_direct(struct ibv_pd *pd, uint64_t offset, size_t bytes, uint64_t iova,
					   int fd, int access)
{
	enum { MLX5DV_DATA_DIRECT = 1 };
	struct ibv_mr *(*call)(struct ibv_pd *, uint64_t, size_t, uint64_t, int, int, int) = NULL;
	void *library = dlopen("libmlx5.so.1", RTLD_NOW | RTLD_NOLOAD);

	if (library) {
		call = dlsym(library, "mlx5dv_reg_dmabuf_mr");
		dlclose(library);
	}
	errno = EOPNOTSUPP;
	return call ? call(pd, offset, bytes, iova, fd, access, MLX5DV_DATA_DIRECT) : NULL;
}

static struct ibv_mr *try_register(struct verbs_worker *worker, const struct buffer *buffer, uint8_t *base,
				   size_t bytes, unsigned access, bool dmabuf)
{
	struct ibv_pd *pd = verbs_device(worker)->pd;
	__auto_type register_dmabuf =
		worker->base.cfg.settings->data_direct ? register_data_direct : ibv_reg_dmabuf_mr;
	uint64_t offset = buffer->gpu.dmabuf_offset + (base - buffer->base);
	struct ibv_mr *mr = NULL;

	for (int relaxed = worker->relaxed; !mr && relaxed >= 0; relaxed--) {
		unsigned flags = access | (relaxed ? IBV_ACCESS_RELAXED_ORDERING : 0);

		mr = dmabuf ? register_dmabuf(pd, offset, bytes, (uintptr_t)base, buffer->gpu.dmabuf_fd,
					      (int)flags)
			    : mr_register(pd, base, bytes, flags);
		if (mr)
			worker->relaxed = relaxed;
	}
	return mr;
}

/* As a dma-buf if the GPU's driver and the adapter's both can, or else through a peer-memory module. */
static int register_gpu(struct verbs_worker *worker, const struct buffer *buffer, uint8_t *base, size_t bytes,
			unsigned access, struct ibv_mr **mr)
{
	const struct settings *settings = worker->base.cfg.settings;
	bool exported = buffer->gpu.dmabuf_fd >= 0;
	bool may_fall_back = !settings->dmabuf && !settings->pcie_mapping && !settings->data_direct;

	*mr = exported ? try_register(worker, buffer, base, bytes, access, true) : NULL;
	const char *why = exported ? FORMAT("the adapter's driver refused the dma-buf: %m")
				   : "the GPU's driver gives no dma-buf";

	worker->gpu_registration = *mr ? "dma-buf" : "peer-memory";
	if (!*mr && may_fall_back)
		*mr = try_register(worker, buffer, base, bytes, access, false);
	if (*mr)
		return 0;
	if (exported && settings->data_direct)
		return fail(&worker->base.error, "gpu",
			    "that needs rdma-core 54, Linux 6.12 and a ConnectX-8 with a Data Direct port",
			    "cannot register GPU memory for Data Direct on %s: %s",
			    worker->device->port.device, why);
	return fail(&worker->base.error, "gpu", buffer->ops->gpu->registration_remedy,
		    "cannot register GPU memory on %s: %s%s", worker->device->port.device, why,
		    may_fall_back ? "; and no peer-memory module took it" : "");
}

/* Registers the @index'th of @count equal parts of what the QPs use of @buffer; with no parts, all of it. */
static int register_part(struct verbs_worker *worker, const struct buffer *buffer, size_t index, size_t count,
			 unsigned access, struct ibv_mr **mr)
{
	size_t bytes = count ? worker->base.cfg.region_bytes : buffer->bytes;

	if (!buffer->base)
		return 0;
	uint8_t *base = buffer->base + index * bytes;

	worker_advance(&worker->base, 1);
	if (buffer->gpu.allocation && !worker->base.cfg.settings->managed)
		return register_gpu(worker, buffer, base, bytes, access, mr);
	*mr = try_register(worker, buffer, base, bytes, access, false);
	if (*mr)
		return 0;
	return verbs_cannot(worker,
			    access & IBV_ACCESS_ON_DEMAND ? "register memory on demand" : "register memory");
}

static int register_regions(struct verbs_worker *worker)
{
	const struct test_config *cfg = &worker->base.cfg;
	unsigned source = cfg->settings->odp ? IBV_ACCESS_ON_DEMAND : 0;
	unsigned target = source | (op_is_send(cfg->op) ? 0 : verbs_remote_access(cfg));
	size_t parts = (size_t)cfg->queues * cfg->regions;

	if (cfg->op != OP_READ || uses_datagrams(worker) || cfg->settings->marks)
		target |= IBV_ACCESS_LOCAL_WRITE;
	if (op_fetches(cfg->op) || cfg->settings->marks)
		source |= IBV_ACCESS_LOCAL_WRITE;
	if (cfg->op == OP_READ && worker->device->port.link == LINK_IWARP)
		source |= IBV_ACCESS_REMOTE_WRITE; /* there, the answer to a read is a write */
	worker->regions = calloc(MAX(parts, 1), sizeof *worker->regions);
	if (!worker->regions)
		return fail_memory(&worker->base.error);
	worker->region_count = MAX(parts, 1);
	for (size_t i = 0; i < worker->region_count; i++)
		if (register_part(worker, &worker->base.source, i, parts, source,
				  &worker->regions[i].source) ||
		    register_part(worker, &worker->base.target, i, parts, target, &worker->regions[i].target))
			return -1;
	for (size_t i = 0; i < cfg->queues; i++)
		verbs_queue_at(worker, i)->regions = &worker->regions[i * cfg->regions];
	return 0;
}

static int register_credits(struct verbs_worker *worker)
{
	struct worker *base = &worker->base;
	struct buffer_request request = { base->cfg.queues * sizeof(struct credits), -1,
					  .progress = &base->progress };

	if (buffer_open(&worker->credit_buffer, MEMORY_HOST, &request, &base->error))
		return -1;
	return register_part(worker, &worker->credit_buffer, 0, 0,
			     IBV_ACCESS_LOCAL_WRITE | verbs_remote_access(&base->cfg), &worker->credit_mr);
}

int verbs_register(struct verbs_worker *worker)
{
	const struct test_config *cfg = &worker->base.cfg;

	if (cfg->credited && register_credits(worker))
		return -1;
	if (cfg->settings->null_mr && !(worker->null_mr = ibv_alloc_null_mr(verbs_device(worker)->pd)))
		return verbs_cannot(worker, "make a null memory region");
	/* Relaxed ordering could let a watched byte land before the rest of its message. */
	worker->relaxed = !config_watches(cfg) && !cfg->settings->strict_ordering;
	return register_regions(worker);
}

void verbs_deregister(struct verbs_worker *worker)
{
	for (size_t i = 0; i < worker->region_count; i++) {
		mr_deregister(worker->regions[i].source);
		mr_deregister(worker->regions[i].target);
		worker_advance(&worker->base, 1);
	}
	free(worker->regions);
	mr_deregister(worker->null_mr);
	mr_deregister(worker->credit_mr);
	buffer_close(&worker->credit_buffer);
}

/* The one region that `register` makes and frees, again and again. */
struct timed_mr {
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	unsigned access;
};

static int timed_open(struct device *device, bool on_demand, void **own, struct error *err)
{
	const struct verbs_device *verbs = device->own;
	struct timed_mr *timed = *own = calloc(1, sizeof *timed);
	struct ibv_device_attr_ex attr;

	if (!timed)
		return fail_memory(err);
	if (on_demand && (ibv_query_device_ex(verbs->context, NULL, &attr) ||
			  !(attr.odp_caps.general_caps & IBV_ODP_SUPPORT)))
		return fail(err, "unsupported", NULL, "%s has no on-demand paging", device->port.device);
	timed->pd = verbs->pd;
	timed->access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
			(on_demand ? IBV_ACCESS_ON_DEMAND : 0);
	return 0;
}

static int timed_register(void *own, void *memory, size_t bytes)
{
	struct timed_mr *timed = own;

	timed->mr = mr_register(timed->pd, memory, bytes, timed->access);
	if (timed->mr)
		return 0;
	return errno ?: EIO;
}

static int timed_deregister(void *own)
{
	return mr_deregister(((struct timed_mr *)own)->mr);
}

const struct registrar verbs_registrar = { timed_open, timed_register, timed_deregister, free };
