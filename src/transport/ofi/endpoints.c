/* SPDX-License-Identifier: BSD-2-Clause */
/* A worker's libfabric objects: one domain and completion queue, and an endpoint for each queue. */
#include "host/shm.h"
#include "transport/ofi/ofi.h"
#include "util/text.h"

#include <errno.h>
#include <pthread.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext.h>
#include <stdio.h>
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

int fabric_check(const struct fi_info *info, int status, const char *what, struct error *err)
{
	const char *code = "device", *remedy = NULL;

	if (status >= 0)
		return 0;
	if (status == -FI_ENOSYS || status == -FI_EOPNOTSUPP) {
		code = "unsupported";
	} else if (status == -FI_EMFILE) {
		remedy = "raise 'ulimit -n', or lower --queues";
	} else if (status == -FI_ENOMEM) {
		code = "memory";
		remedy = "lower --queues or --depth, or raise the limits that 'ulimit -dlv' shows";
	}
	return fail(err, code, remedy, "%s cannot %s: %s", info->fabric_attr->prov_name, what,
		    fi_strerror(-status));
}

static int check(struct fabric_worker *worker, int status, const char *what)
{
	return fabric_check(worker->info, status, what, &worker->base.error);
}

static int open_completion_queue(struct fabric_worker *worker, size_t entries)
{
	bool events = worker->base.cfg.settings->events;
	struct fi_cq_attr attr = { .size = entries,
				   .format = FI_CQ_FORMAT_DATA,
				   .wait_obj = events ? FI_WAIT_FD : FI_WAIT_NONE };
	const char *what = events ? "raise completion events" : "make a completion queue";

	return check(worker, fi_cq_open(worker->domain, &attr, &worker->cq, NULL), what)
		       ?: events
			  ? check(worker, fi_control(&worker->cq->fid, FI_GETWAIT, &worker->wait_fd), what)
			  : 0;
}

static bool binds_memory(const struct fabric_worker *worker)
{
	return worker->info && worker->info->domain_attr->mr_mode & FI_MR_ENDPOINT;
}

static int register_area(struct fabric_worker *worker, struct fabric_queue *queue, struct area *area,
			 void *base, size_t bytes, uint64_t access)
{
	if (!base)
		return 0;
	int status = fi_mr_reg(worker->domain, base, bytes, access, 0, ++worker->keys, 0, &area->mr, NULL);

	if (!status && binds_memory(worker))
		status = fi_mr_bind(area->mr, &queue->endpoint->fid, 0) ?: fi_mr_enable(area->mr);
	if (!status)
		area->descriptor = fi_mr_desc(area->mr);
	return check(worker, status, "register memory");
}

/* Some providers tie a registration to one endpoint, so each queue registers its own areas. */
static int register_areas(struct fabric_worker *worker, struct fabric_queue *queue)
{
	const struct test_config *cfg = &worker->base.cfg;
	uint64_t access = op_is_send(cfg->op)	  ? FI_RECV
			  : cfg->op == OP_READ	  ? FI_REMOTE_READ
			  : op_is_atomic(cfg->op) ? FI_REMOTE_READ | FI_REMOTE_WRITE
						  : FI_REMOTE_WRITE;

	if (worker->info->domain_attr->mr_mode & FI_MR_LOCAL &&
	    register_area(worker, queue, &queue->nothing, &queue->nothing_at, sizeof queue->nothing_at,
			  FI_SEND | FI_RECV))
		return -1;
	return register_area(worker, queue, &queue->source, queue->base.source, cfg->area_bytes,
			     FI_SEND | FI_READ | FI_WRITE)
		       ?: register_area(worker, queue, &queue->target, queue->base.target, cfg->area_bytes,
					access);
}

/* As libfabric reads its variables. */
static bool variable_is_on(const char *name)
{
	static const char *const on[] = { "1", "true", "yes", "on" };
	const char *value = getenv(name) ?: "";

	for (size_t i = 0; i < ARRAY_SIZE(on); i++)
		if (strcasecmp(value, on[i]) == 0)
			return true;
	return false;
}

/* cxi states a size for immediate data, but unless it is told to, refuses each write that has some. */
static int check_immediate(struct fabric_worker *worker)
{
	if (worker->base.cfg.op != OP_WRITE_IMM || !provider_is(worker->info, "cxi") ||
	    variable_is_on("FI_CXI_ENABLE_WRITEDATA"))
		return 0;
	return unsupported(&worker->base.error,
			   "cxi has no write with immediate data while FI_CXI_ENABLE_WRITEDATA is off");
}

/* Only efa tells. Before 1.18 it emulates all writes, and reads unless the user has said otherwise. */
static bool is_emulated(const struct fabric_worker *worker, struct fid_ep *endpoint)
{
	enum op op = worker->base.cfg.op;
	int option = op == OP_READ ? EFA_EMULATED_READ : EFA_EMULATED_WRITE;
	bool emulated;

	if (strcmp(worker->info->fabric_attr->name, "efa-direct") == 0 || !provider_is(worker->info, "efa") ||
	    op_is_send(op))
		return false;
	if (op_is_atomic(op))
		return true;
	if (fi_getopt(&endpoint->fid, FI_OPT_ENDPOINT, option, &emulated, &(size_t){ sizeof emulated }) == 0)
		return emulated;
	return op != OP_READ || !variable_is_on("FI_EFA_USE_DEVICE_RDMA");
}

/* A name of ours lets the region's file be removed if the process is killed. */
static int name_region(struct fid_ep *endpoint)
{
	char name[sizeof SHM_SCHEME + sizeof(struct shm_name)];

	snprintf(name, sizeof name, SHM_SCHEME "%s", shm_name().text);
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
	char name[NAME_MAX];

	if (fi_getname(&endpoint->fid, &address, &(size_t){ sizeof address }))
		return;
	snprintf(name, sizeof name, "%s_%04x_%08x_%04x", ip_show(&address.gid).text, address.qpn,
		 address.qkey, getuid());
	shm_unlink(name);
}

static int check_atomic(struct fabric_worker *worker, struct fid_ep *endpoint)
{
	enum op op = worker->base.cfg.op;
	size_t count;

	if (op_is_atomic(op) &&
	    (op == OP_FETCH_ADD ? fi_fetch_atomicvalid(endpoint, FI_UINT64, FI_SUM, &count)
				: fi_compare_atomicvalid(endpoint, FI_UINT64, FI_CSWAP, &count)))
		return check(worker, -FI_EOPNOTSUPP, "do this atomic operation on 64 bits");
	return 0;
}

static int open_queue(struct fabric_worker *worker, struct fabric_queue *queue)
{
	queue->index = queue_index(&worker->base, &queue->base);
	int status = fi_av_open(worker->domain, &(struct fi_av_attr){ .type = FI_AV_TABLE, .count = 1 },
				&queue->av, NULL);

	status = status ?: fi_endpoint(worker->domain, worker->info, &queue->endpoint, NULL);
	if (!status && provider_is(worker->info, "shm"))
		status = name_region(queue->endpoint);
	status = status ?: fi_ep_bind(queue->endpoint, &queue->av->fid, 0);
	status = status ?: fi_ep_bind(queue->endpoint, &worker->cq->fid, FI_TRANSMIT | FI_RECV);
	status = status ?: fi_enable(queue->endpoint);
	if (!status && provider_is(worker->info, "efa"))
		unlink_efa_region(queue->endpoint);
	if (check(worker, status, "open an endpoint") || check_atomic(worker, queue->endpoint) ||
	    register_areas(worker, queue))
		return -1;
	for (uint32_t i = 0; i < worker->receives; i++)
		if (fabric_post_receive(worker, queue))
			return -1;
	worker->emulated = is_emulated(worker, queue->endpoint);
	worker_advance(&worker->base, 1);
	return 0;
}

/* One at a time in the whole process, so that a watch on its memory is late by at most one endpoint. */
static int open_queue_in_turn(struct fabric_worker *worker, struct fabric_queue *queue)
{
	static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&turn);
	int rc = worker_flags(&worker->base) & WORKER_QUIT ? -1 : open_queue(worker, queue);

	pthread_mutex_unlock(&turn);
	return rc;
}

/* An injected message gives no completion to count, so it cannot be held to a --depth. */
static bool may_inject(const struct fi_info *info, const struct test_config *cfg)
{
	return !op_fetches(cfg->op) && cfg->size_bytes <= info->tx_attr->inject_size &&
	       provider_keeps_order(info, cfg) && (cfg->settings->depth == UNSET || config_pings(cfg));
}

/*
 * Providers make a buffer for each entry of an endpoint's queues, and efa's defaults come to 185 MiB.
 * Either queue may carry the payload: the sender's and the receiver's, or for a read the other way round.
 */
static void fit_queues(struct fabric_worker *worker)
{
	const struct test_config *cfg = &worker->base.cfg;
	struct fi_info *info = worker->info;
	bool fetches = op_fetches(cfg->op);
	uint64_t messages = config_pings(cfg) ? 1 : depth_for(cfg->settings, cfg->size_bytes, UNSET);

	if (!config_pings(cfg) && may_inject(info, cfg))
		messages = MAX(messages, INJECTED_ENTRIES);
	uint64_t least = MAX(messages + SPARE_REQUESTS, LEAST_ENTRIES);
	uint64_t payload = MAX(least, messages * howmany(cfg->size_bytes, PACKET_BYTES));
	uint64_t transmit = (fetches ? cfg->peer_sends : cfg->sends) ? payload : least;
	uint64_t receive = (fetches ? cfg->sends : cfg->peer_sends) ? payload : least;

	info->tx_attr->size = MIN(info->tx_attr->size, transmit);
	info->rx_attr->size = MIN(info->rx_attr->size, MAX(receive, worker->receives));
}

int fabric_open(struct worker *base, struct device *device)
{
	struct fabric_worker *worker = fabric_worker(base);
	const struct test_config *cfg = &base->cfg;
	const struct fi_info *info = worker->info = provider_find(device, cfg, &base->error);

	if (!info || check_immediate(worker))
		return -1;
	worker->receives = MIN(cfg->recv_depth, info->rx_attr->size);
	worker->receive_bytes = cfg->peer_sends && op_is_send(cfg->op) ? cfg->size_bytes : 0;
	worker->takes_receives = op_is_send(cfg->op) || info->mode & FI_RX_CQ_DATA;
	worker->injects = cfg->inline_bytes && may_inject(info, cfg);
	if (!provider_is(info, "shm")) /* its buffers take memory only when they are used */
		fit_queues(worker);
	size_t op_ctxs = (size_t)cfg->queues * (cfg->depth + 1 + worker->receives);

	worker->op_ctxs = calloc(op_ctxs, sizeof *worker->op_ctxs);
	if (!worker->op_ctxs)
		return fail_memory(&base->error);
	for (size_t i = 0; i + 1 < op_ctxs; i++)
		worker->op_ctxs[i].next_free = &worker->op_ctxs[i + 1];
	worker->free_op_ctxs = worker->op_ctxs;
	if (check(worker, fi_fabric(info->fabric_attr, &worker->fabric, NULL), "open its fabric") ||
	    check(worker, fi_domain(worker->fabric, worker->info, &worker->domain, NULL),
		  "open its domain") ||
	    open_completion_queue(worker, op_ctxs))
		return -1;
	for_each_queue(queue, base)
		if (open_queue_in_turn(worker, fabric_queue(queue)))
			return -1;
	return 0;
}

int fabric_describe(struct worker *base, struct address *ours)
{
	struct fabric_worker *worker = fabric_worker(base);
	struct queue_address *address = ours->queues;

	for_each_queue(each, base) {
		const struct fabric_queue *queue = fabric_queue(each);
		size_t bytes = NAME_BYTES - 1;

		if (check(worker, fi_getname(&queue->endpoint->fid, address->name, &bytes),
			  "name an endpoint"))
			return -1;
		address->name_bytes = bytes;
		if (queue->target.mr && !op_is_send(base->cfg.op)) {
			address->memory = worker->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR
						  ? (uintptr_t)each->target
						  : 0;
			address->key = fi_mr_key(queue->target.mr);
		}
		address++;
	}
	return 0;
}

int fabric_connect(struct worker *base, const struct address *theirs)
{
	const struct queue_address *address = theirs->queues;

	for_each_queue(each, base) {
		struct fabric_queue *queue = fabric_queue(each);

		errno = 0;
		int status = fi_av_insert(queue->av, address++->name, 1, &queue->peer, 0, NULL);

		/* It returns how many it took, and only errno tells that its table could not grow. */
		if (!status)
			status = errno == ENOMEM ? -FI_ENOMEM : -FI_EADDRNOTAVAIL;
		if (check(fabric_worker(base), status, "take the peer's address"))
			return -1;
	}
	return 0;
}

/* Both ends have mapped a shared-memory region by now. Without its file, no way of dying leaves it behind. */
static void unlink_region(const struct fabric_queue *queue)
{
	char name[NAME_BYTES] = "";

	if (fi_getname(&queue->endpoint->fid, name, &(size_t){ sizeof name - 1 }) == 0 &&
	    strncmp(name, SHM_SCHEME, strlen(SHM_SCHEME)) == 0)
		shm_unlink(name + strlen(SHM_SCHEME));
}

int fabric_arm(struct worker *base, const struct address *theirs)
{
	const struct queue_address *address = theirs->queues;

	for_each_queue(each, base) {
		struct fabric_queue *queue = fabric_queue(each);

		queue->remote_memory = address->memory;
		queue->remote_key = address++->key;
		unlink_region(queue);
	}
	return 0;
}

void fabric_report(const struct worker *base, struct effective_settings *settings)
{
	const struct fabric_worker *worker = fabric_worker(base);

	TEXT_COPY(settings->provider, worker->info->fabric_attr->prov_name);
	settings->ordered = OPT_FLAG(worker->info->tx_attr->msg_order & FI_ORDER_SAS);
	if (provider_is(worker->info, "efa")) {
		bool direct = strcmp(worker->info->fabric_attr->name, "efa-direct") == 0;

		TEXT_COPY(settings->fabric, direct ? "efa-direct" : "efa");
		settings->emulated = OPT_FLAG(worker->emulated);
	}
	if (provider_is(worker->info, "cxi"))
		settings->writedata = OPT_FLAG(variable_is_on("FI_CXI_ENABLE_WRITEDATA"));
	if (worker->injects)
		settings->depth.value = -1;
	settings->inlined = (struct opt_flag){ base->cfg.sends, worker->injects };
	settings->recv_depth.value = worker->receives;
}

void fabric_close(struct worker *base)
{
	struct fabric_worker *worker = fabric_worker(base);

	for_each_queue(each, base) {
		struct fabric_queue *queue = fabric_queue(each);

		/* Bound memory keeps its endpoint open; otherwise it is the receives that keep memory. */
		if (!binds_memory(worker))
			CLOSE(queue->endpoint);
		CLOSE(queue->source.mr);
		CLOSE(queue->target.mr);
		CLOSE(queue->nothing.mr);
		if (binds_memory(worker))
			CLOSE(queue->endpoint);
		CLOSE(queue->av);
		worker_advance(base, 1);
	}
	CLOSE(worker->cq);
	CLOSE(worker->domain);
	CLOSE(worker->fabric);
	fi_freeinfo(worker->info);
	free(worker->op_ctxs);
}
