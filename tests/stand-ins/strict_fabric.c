/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preloaded in front of libfabric, it offers any provider that is asked for, made of shm and the demands
 * of the providers that softnic cannot run. A breach ends the process.
 *
 * Like cxi, it turns receives away now and then, ties memory to an endpoint, and cannot close an endpoint
 * that still has some. On request:
 *   STRICT_UNORDERED  it promises no order, and says if an endpoint waits for delivery instead
 *   STRICT_DEPTH=N    no more than N sends with a payload may be in flight
 *   STRICT_GPU        it takes GPU memory that the CPU can touch, and says whose it was told that is
 *   STRICT_PRINT=TEXT like psm3, it prints on standard output
 */
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SHOWN __attribute__((visibility("default")))
#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

enum { RECEIVES_PER_REFUSAL = 5, LIBRARY_VERSION = FI_VERSION(2, 0) };

/* Each table of operations, as the provider has it and as it is replaced. There is one queue at a time. */
static struct fi_ops_fabric fabric_ops[2];
static struct fi_ops_domain domain_ops[2];
static struct fi_ops_mr registry_ops[2];
static struct fi_ops_msg message_ops[2];
static struct fi_ops region_ops[2], endpoint_ops[2];
static struct fi_ops_cq cq_ops[2];
static struct fi_ops_ep option_ops[2];
static bool takes_gpus, peer_to_peer;
static size_t bound_regions, receives;
static long sends_in_flight;

#define REPLACE(table, pair) ((pair)[0] = (pair)[1] = *(table), (table) = &(pair)[1])

static void require(bool kept, const char *breach)
{
	if (kept)
		return;
	fprintf(stderr, "strict: %s\n", breach);
	_exit(70);
}

static ssize_t receive(struct fid_ep *endpoint, void *to, size_t bytes, void *descriptor, fi_addr_t from,
		       void *context)
{
	(void)descriptor;
	if (++receives % RECEIVES_PER_REFUSAL == 0)
		return -FI_EAGAIN;
	return message_ops->recv(endpoint, to, bytes, NULL, from, context);
}

static ssize_t count_send(ssize_t status)
{
	const char *depth = getenv("STRICT_DEPTH");

	sends_in_flight += !status;
	require(!depth || sends_in_flight <= strtol(depth, NULL, 10), "too many sends in flight");
	return status;
}

static ssize_t send_message(struct fid_ep *endpoint, const void *from, size_t bytes, void *descriptor,
			    fi_addr_t to, void *context)
{
	return count_send(message_ops->send(endpoint, from, bytes, descriptor, to, context));
}

static ssize_t inject(struct fid_ep *endpoint, const void *from, size_t bytes, fi_addr_t to)
{
	return count_send(message_ops->inject(endpoint, from, bytes, to));
}

/* Sync messages go by fi_senddata(), and are told from payload by their context. */
static void *sync_context;

static ssize_t send_sync(struct fid_ep *endpoint, const void *from, size_t bytes, void *descriptor,
			 uint64_t data, fi_addr_t to, void *context)
{
	ssize_t status = message_ops->senddata(endpoint, from, bytes, descriptor, data, to, context);

	if (!status)
		sync_context = context;
	return status;
}

static ssize_t read_completions(struct fid_cq *cq, void *buffer, size_t room)
{
	const struct fi_cq_data_entry *entries = buffer;
	ssize_t count = cq_ops->read(cq, buffer, room);

	for (ssize_t i = 0; i < count; i++) {
		if (entries[i].op_context == sync_context)
			sync_context = NULL;
		else if (entries[i].flags & FI_SEND)
			sends_in_flight--;
	}
	return count;
}

static int open_cq(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq, void *context)
{
	int status = domain_ops->cq_open(domain, attr, cq, context);

	if (status)
		return status;
	REPLACE((*cq)->ops, cq_ops)->read = read_completions;
	return 0;
}

static int close_endpoint(struct fid *endpoint)
{
	require(!bound_regions, "an endpoint is closed before its memory");
	fprintf(stderr, "strict: checked %zu\n", receives);
	return endpoint_ops->close(endpoint);
}

static int set_option(struct fid *endpoint, int level, int name, const void *value, size_t bytes)
{
	if (name != FI_OPT_FI_HMEM_P2P)
		return option_ops->setopt(endpoint, level, name, value, bytes);
	peer_to_peer = level == FI_OPT_ENDPOINT && bytes == sizeof(int) &&
		       *(const int *)value == FI_HMEM_P2P_REQUIRED;
	return 0;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
			 void *context)
{
	if (info->tx_attr->op_flags & FI_DELIVERY_COMPLETE)
		fputs("strict: delivery complete\n", stderr);
	info->tx_attr->op_flags &= ~FI_DELIVERY_COMPLETE; /* the shm beneath is in order anyway */
	int status = domain_ops->endpoint(domain, info, endpoint, context);

	if (status)
		return status;
	REPLACE((*endpoint)->msg, message_ops)->recv = receive;
	message_ops[1].send = send_message;
	message_ops[1].senddata = send_sync;
	message_ops[1].inject = inject;
	REPLACE((*endpoint)->ops, option_ops)->setopt = set_option;
	REPLACE((*endpoint)->fid.ops, endpoint_ops)->close = close_endpoint;
	return 0;
}

static int bind_region(struct fid *region, struct fid *endpoint, uint64_t flags)
{
	(void)region, (void)endpoint, (void)flags;
	bound_regions++;
	return 0;
}

static int enable_region(struct fid *region, int command, void *argument)
{
	(void)region, (void)argument;
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static int close_region(struct fid *region)
{
	require(bound_regions-- != 0, "memory was not bound to its endpoint");
	return region_ops->close(region);
}

static int open_region(struct fid *domain, const void *base, size_t bytes, uint64_t access, uint64_t offset,
		       uint64_t key, uint64_t flags, struct fid_mr **region, void *context)
{
	int status = registry_ops->reg(domain, base, bytes, access, offset, key, flags, region, context);

	if (status)
		return status;
	REPLACE((*region)->fid.ops, region_ops)->close = close_region;
	region_ops[1].bind = bind_region;
	region_ops[1].control = enable_region;
	return 0;
}

static int open_gpu_region(struct fid *domain, const struct fi_mr_attr *attr, uint64_t flags,
			   struct fid_mr **region)
{
	if (attr->iface == FI_HMEM_SYSTEM) /* shm makes its other call of this one */
		return registry_ops->regattr(domain, attr, flags, region);
	require(takes_gpus, "GPU memory is registered in a domain without FI_HMEM");
	require(peer_to_peer, "GPU memory might be copied through the host's");
	fprintf(stderr, "strict: iface %d, device %d\n", attr->iface, attr->device.cuda);
	return open_region(domain, attr->mr_iov->iov_base, attr->mr_iov->iov_len, attr->access, 0,
			   attr->requested_key, flags, region, NULL);
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		       void *context)
{
	struct fi_info *plain = fi_dupinfo(info);

	free(plain->fabric_attr->prov_name);
	plain->fabric_attr->prov_name = strdup("shm");
	plain->domain_attr->mr_mode &= ~(FI_MR_LOCAL | FI_MR_ENDPOINT);
	takes_gpus = info->domain_attr->mr_mode & FI_MR_HMEM;
	plain->domain_attr->mr_mode &= ~FI_MR_HMEM;
	int status = fabric_ops->domain(fabric, plain, domain, context);

	fi_freeinfo(plain);
	if (status)
		return status;
	REPLACE((*domain)->ops, domain_ops)->endpoint = open_endpoint;
	domain_ops[1].cq_open = open_cq;
	REPLACE((*domain)->mr, registry_ops)->reg = open_region;
	registry_ops[1].regattr = open_gpu_region;
	return 0;
}

SHOWN int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	struct fi_fabric_attr plain = *attr;

	plain.prov_name = "shm";
	int status = NEXT(fi_fabric)(&plain, fabric, context);

	if (!status)
		REPLACE((*fabric)->ops, fabric_ops)->domain = open_domain;
	return status;
}

SHOWN uint32_t fi_version(void)
{
	return LIBRARY_VERSION;
}

SHOWN int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		     const struct fi_info *hints, struct fi_info **info)
{
	if (getenv("STRICT_UNORDERED") && hints->tx_attr->msg_order)
		return -FI_ENODATA;
	if (hints->caps & FI_HMEM && !(getenv("STRICT_GPU") && hints->domain_attr->mr_mode & FI_MR_HMEM))
		return -FI_ENODATA;
	if (getenv("STRICT_PRINT"))
		puts(getenv("STRICT_PRINT"));
	struct fi_info *plain = fi_dupinfo(hints);

	/* softnic's EFA is of a generation where this does not matter. */
	require(version >= FI_VERSION(1, 18),
		"at this version, efa's reads and writes would be made of sends");
	require((hints->caps & (FI_LOCAL_COMM | FI_REMOTE_COMM)) == FI_REMOTE_COMM,
		"two ends on one host would bypass the adapter");
	free(plain->fabric_attr->prov_name);
	plain->fabric_attr->prov_name = strdup("shm");
	plain->caps &= ~(FI_REMOTE_COMM | FI_HMEM);
	int status = NEXT(fi_getinfo)(FI_VERSION(1, 17), node, service, flags, plain, info);

	fi_freeinfo(plain);
	if (status)
		return status;
	free((*info)->fabric_attr->prov_name);
	(*info)->fabric_attr->prov_name = strdup(hints->fabric_attr->prov_name);
	(*info)->domain_attr->mr_mode |= FI_MR_LOCAL | FI_MR_ENDPOINT;
	if (hints->caps & FI_HMEM)
		(*info)->domain_attr->mr_mode |= FI_MR_HMEM;
	if (getenv("STRICT_UNORDERED"))
		(*info)->tx_attr->msg_order = 0;
	return 0;
}
