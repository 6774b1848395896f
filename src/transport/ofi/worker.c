/* SPDX-License-Identifier: BSD-2-Clause */
/* A worker's libfabric objects: one domain and completion queue, and an endpoint for each queue. */
#include "host/shm.h"
#include "transport/ofi/post.h"
#include "util/text.h"

#include <errno.h>
#include <pthread.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SHM_SCHEME "fi_shm://"

enum {
	PACKET_BYTES = 8192, /* efa cuts a message into packets, and each takes an entry of a queue */
	LEAST_ENTRIES = 64,
	INJECTED_ENTRIES = 1024,
};

/* Options of efa's that came after 1.17, whose headers we build with. */
enum { EFA_EMULATED_READ = FI_OPT_EFA_RNR_RETRY + 1, EFA_EMULATED_WRITE };

static uint64_t target_access(enum op op)
{
	if (op_is_send(op))
		return FI_RECV;
	if (op_is_atomic(op))
		return FI_REMOTE_READ | FI_REMOTE_WRITE;
	return op == OP_READ ? FI_REMOTE_READ : FI_REMOTE_WRITE;
}

/* Some providers tie a registration to one endpoint, so each queue registers its own buffers. */
static int register_buffers(struct ofi_worker *worker, struct ofi_queue *queue)
{
	const struct test_config *cfg = &worker->base.cfg;
	struct ofi_domain *domain = &worker->domain;
	void *empty = domain->info->domain_attr->mr_mode & FI_MR_LOCAL ? &queue->empty_buffer : NULL;

	if (ofi_mr_open(domain, queue->endpoint, &queue->empty, NULL, empty, sizeof queue->empty_buffer,
			FI_SEND | FI_RECV) ||
	    ofi_mr_open(domain, queue->endpoint, &queue->source, &worker->base.source, queue->base.source,
			cfg->area_bytes, FI_SEND | FI_READ | FI_WRITE))
		return -1;
	return ofi_mr_open(domain, queue->endpoint, &queue->target, &worker->base.target, queue->base.target,
			   cfg->area_bytes, target_access(cfg->op));
}

/* As libfabric reads its variables. */
static bool variable_is_on(const char *name)
{
	static const char *const on[] = { "1", "true", "yes", "on", NULL };

	return text_find(on, getenv(name) ?: "") >= 0;
}

/* Whether efa makes @op out of sends. Before 1.18 it does for all writes, and by default for reads. */
static bool efa_emulates(struct fid_ep *endpoint, enum op op)
{
	int option = op == OP_READ ? EFA_EMULATED_READ : EFA_EMULATED_WRITE;
	bool emulated;

	if (op_is_send(op) || op_is_atomic(op))
		return op_is_atomic(op);
	if (fi_getopt(&endpoint->fid, FI_OPT_ENDPOINT, option, &emulated, &(size_t){ sizeof emulated }) == 0)
		return emulated;
	return op != OP_READ || !variable_is_on("FI_EFA_USE_DEVICE_RDMA");
}

/* A name of ours lets the region's file be removed if the process is killed. */
static int name_region(struct fid_ep *endpoint)
{
	char *name = FORMAT(SHM_SCHEME "%s", shm_name().text);

	return fi_setname(&endpoint->fid, name, strlen(name) + 1);
}

/* efa makes a region for peers on its own host, named after its address. We ask it not to use that. */
static void unlink_efa_region(struct fid_ep *endpoint)
{
	struct {
		struct in6_addr gid;
		uint16_t qpn, pad;
		uint32_t qkey;
		uint64_t reserved;
	} address;

	if (fi_getname(&endpoint->fid, &address, &(size_t){ sizeof address }) == 0)
		shm_unlink(FORMAT("%s_%04x_%08x_%04x", ip_show(&address.gid).text, address.qpn, address.qkey,
				  getuid()));
}

static int check_atomic(const struct ofi_domain *domain, struct fid_ep *endpoint, enum op op)
{
	size_t count;

	if ((op == OP_FETCH_ADD && fi_fetch_atomicvalid(endpoint, FI_UINT64, FI_SUM, &count)) ||
	    (op == OP_CMP_SWAP && fi_compare_atomicvalid(endpoint, FI_UINT64, FI_CSWAP, &count)))
		return ofi_check(domain, -FI_EOPNOTSUPP, "do this atomic operation on 64 bits");
	return 0;
}

/* Otherwise a provider may copy through the host's memory, and the figure would not be the GPU's. */
static int require_peer_to_peer(const struct ofi_domain *domain, struct fid_ep *endpoint)
{
	int required = FI_HMEM_P2P_REQUIRED;
	int status =
		fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P, &required, sizeof required);

	/* Only a provider that has such a choice knows the option. */
	if (status == -FI_ENOPROTOOPT || status == -FI_ENOSYS)
		return 0;
	return ofi_check(domain, status, "reach GPU memory peer to peer");
}

static int open_queue(struct ofi_worker *worker, struct ofi_queue *queue)
{
	struct ofi_domain *domain = &worker->domain;
	struct fi_av_attr one_peer = { .type = FI_AV_TABLE, .count = 1 };
	const char *what = "open an endpoint";

	queue->index = queue_index(&worker->base, &queue->base);
	if (ofi_check(domain, fi_av_open(domain->fid, &one_peer, &queue->av, NULL), what) ||
	    ofi_check(domain, ofi_ep_open(domain, domain->info, &queue->endpoint, NULL), what) ||
	    (ofi_provider_is(domain->info, "shm") && ofi_check(domain, name_region(queue->endpoint), what)) ||
	    (settings_on_gpu(worker->base.cfg.settings) && require_peer_to_peer(domain, queue->endpoint)) ||
	    ofi_check(domain, ofi_ep_enable(queue->endpoint, &queue->av->fid, worker->cq), what))
		return -1;
	if (ofi_provider_is(domain->info, "efa")) {
		unlink_efa_region(queue->endpoint);
		worker->emulated = efa_emulates(queue->endpoint, worker->base.cfg.op);
	}
	if (check_atomic(domain, queue->endpoint, worker->base.cfg.op) || register_buffers(worker, queue))
		return -1;
	for (uint32_t i = 0; i < worker->receives; i++)
		if (ofi_post_receive(worker, queue))
			return -1;
	worker_advance(&worker->base, 1);
	return 0;
}

/* An injected message gives no completion to count, so it cannot be held to a --depth. */
static bool may_inject(const struct fi_info *info, const struct test_config *cfg)
{
	return !op_fetches(cfg->op) && cfg->size_bytes <= info->tx_attr->inject_size &&
	       ofi_provider_keeps_order(info, cfg) && (cfg->settings->depth == UNSET || config_pings(cfg));
}

/*
 * Providers make a buffer for each entry of an endpoint's queues, and efa's defaults come to 185 MiB.
 * Either queue may carry the payload: the sender's and the receiver's, or for a read the other way round.
 */
static void fit_queues(struct fi_info *info, const struct test_config *cfg, uint32_t receives)
{
	uint64_t messages = config_pings(cfg) ? 1 : depth_for(cfg->settings, cfg->size_bytes, UNSET);

	if (!config_pings(cfg) && may_inject(info, cfg))
		messages = MAX(messages, INJECTED_ENTRIES);
	uint64_t least = MAX(messages + SPARE_REQUESTS, LEAST_ENTRIES);
	uint64_t payload = MAX(least, messages * howmany(cfg->size_bytes, PACKET_BYTES));
	bool transmits = op_fetches(cfg->op) ? cfg->peer_sends : cfg->sends;
	bool takes_in = op_fetches(cfg->op) ? cfg->sends : cfg->peer_sends;

	info->tx_attr->size = MIN(info->tx_attr->size, transmits ? payload : least);
	info->rx_attr->size = MIN(info->rx_attr->size, MAX(takes_in ? payload : least, receives));
}

static int open_worker(struct worker *base, struct device *device)
{
	struct ofi_worker *worker = ofi_worker(base);
	const struct test_config *cfg = &base->cfg;
	struct fi_info *info = worker->domain.info = ofi_find_rdm(device, cfg, &base->error);

	if (!info)
		return -1;
	/* cxi states a size for immediate data, but by default refuses each write that has some. */
	if (cfg->op == OP_WRITE_IMM && ofi_provider_is(info, "cxi") &&
	    !variable_is_on("FI_CXI_ENABLE_WRITEDATA"))
		return unsupported(
			&base->error,
			"cxi has no write with immediate data while FI_CXI_ENABLE_WRITEDATA is off");
	worker->receives = MIN(cfg->recv_depth, info->rx_attr->size);
	worker->receive_bytes = cfg->peer_sends && op_is_send(cfg->op) ? cfg->size_bytes : 0;
	worker->takes_receives = op_is_send(cfg->op) || info->mode & FI_RX_CQ_DATA;
	worker->injects = cfg->inline_bytes && may_inject(info, cfg);
	if (!ofi_provider_is(info, "shm")) /* its buffers take memory only when they are used */
		fit_queues(info, cfg, worker->receives);
	size_t op_ctxs = (size_t)cfg->queues * (cfg->depth + 1 + worker->receives);

	worker->op_ctxs = calloc(op_ctxs, sizeof *worker->op_ctxs);
	if (!worker->op_ctxs)
		return fail_memory(&base->error);
	for (size_t i = op_ctxs; i > 0; i--)
		free_op_ctx(worker, &worker->op_ctxs[i - 1]);
	if (ofi_domain_open(&worker->domain, info, &base->error) ||
	    ofi_cq_open(&worker->domain, op_ctxs, &worker->cq,
			cfg->settings->events ? &worker->wait_fd : NULL))
		return -1;
	for_each_queue(queue, base) {
		if (worker_flags(base) & WORKER_QUIT || open_queue(worker, ofi_queue(queue)))
			return -1;
		worker_advance(base, 1); /* or the time-out would be for all the workers' turns together */
	}
	return 0;
}

/*
 * One at a time in the whole process, so that a watch on its memory is late by at most one endpoint. And
 * in efa of libfabric 1.17, an fi_getinfo() that finds nothing frees a global fi_info, and the next makes it
 * again, with no lock. Opening a fabric, domain or endpoint reads it, and so does an endpoint's first poll.
 */
int ofi_worker_open(struct worker *base, struct device *device)
{
	static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&turn);
	int rc = worker_flags(base) & WORKER_QUIT ? -1 : open_worker(base, device);

	pthread_mutex_unlock(&turn);
	return rc;
}

int ofi_worker_describe(struct worker *base, struct address *ours)
{
	struct ofi_worker *worker = ofi_worker(base);

	for_each_queue(each, base) {
		const struct ofi_queue *queue = ofi_queue(each);
		struct queue_address *address = &ours->queues[queue->index];
		size_t bytes = NAME_BYTES - 1;

		if (ofi_check(&worker->domain, fi_getname(&queue->endpoint->fid, address->name, &bytes),
			      "name an endpoint"))
			return -1;
		address->name_bytes = bytes;
		if (queue->target.fid && !op_is_send(base->cfg.op)) {
			address->memory = worker->domain.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR
						  ? (uintptr_t)each->target
						  : 0;
			address->key = fi_mr_key(queue->target.fid);
		}
	}
	return 0;
}

int ofi_worker_connect(struct worker *base, const struct address *theirs)
{
	for_each_queue(each, base) {
		struct ofi_queue *queue = ofi_queue(each);

		errno = 0;
		int status =
			fi_av_insert(queue->av, theirs->queues[queue->index].name, 1, &queue->peer, 0, NULL);

		/* It returns how many it took, and only errno tells that its table could not grow. */
		if (!status)
			status = errno == ENOMEM ? -FI_ENOMEM : -FI_EADDRNOTAVAIL;
		if (ofi_check(&ofi_worker(base)->domain, status, "take the peer's address"))
			return -1;
	}
	return 0;
}

/* Both ends have mapped a shared-memory region by now. Without its file, no way of dying leaves it behind. */
static void unlink_region(const struct ofi_queue *queue)
{
	char name[NAME_BYTES] = "";

	if (fi_getname(&queue->endpoint->fid, name, &(size_t){ sizeof name - 1 }) == 0 &&
	    strncmp(name, SHM_SCHEME, strlen(SHM_SCHEME)) == 0)
		shm_unlink(name + strlen(SHM_SCHEME));
}

int ofi_worker_arm(struct worker *base, const struct address *theirs)
{
	for_each_queue(each, base) {
		struct ofi_queue *queue = ofi_queue(each);

		queue->remote_memory = theirs->queues[queue->index].memory;
		queue->remote_key = theirs->queues[queue->index].key;
		unlink_region(queue);
	}
	return 0;
}

void ofi_worker_report(const struct worker *base, struct effective_settings *settings)
{
	const struct ofi_worker *worker = ofi_worker(base);
	const struct fi_info *info = worker->domain.info;

	TEXT_COPY(settings->provider, info->fabric_attr->prov_name);
	settings->ordered = OPT_FLAG(info->tx_attr->msg_order & FI_ORDER_SAS);
	if (ofi_provider_is(info, "efa")) {
		bool direct = strcmp(info->fabric_attr->name, "efa-direct") == 0;

		TEXT_COPY(settings->fabric, direct ? "efa-direct" : "efa");
		settings->emulated = OPT_FLAG(!direct && worker->emulated);
	}
	if (ofi_provider_is(info, "cxi"))
		settings->writedata = OPT_FLAG(variable_is_on("FI_CXI_ENABLE_WRITEDATA"));
	if (worker->injects)
		settings->depth.value = -1;
	settings->inlined = (struct opt_flag){ base->cfg.sends, worker->injects };
	settings->recv_depth.value = worker->receives;
}

void ofi_worker_close(struct worker *base)
{
	struct ofi_worker *worker = ofi_worker(base);

	for_each_queue(each, base) {
		struct ofi_queue *queue = ofi_queue(each);

		/* Bound memory keeps its endpoint open; otherwise it is the receives that keep memory. */
		if (!ofi_binds_memory(&worker->domain))
			CLOSE(queue->endpoint);
		CLOSE(queue->source.fid);
		CLOSE(queue->target.fid);
		CLOSE(queue->empty.fid);
		if (ofi_binds_memory(&worker->domain))
			CLOSE(queue->endpoint);
		CLOSE(queue->av);
		worker_advance(base, 1);
	}
	CLOSE(worker->cq);
	ofi_domain_close(&worker->domain);
	free(worker->op_ctxs);
}
