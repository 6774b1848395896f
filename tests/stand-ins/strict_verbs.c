/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preloaded in front of the reference device, it holds a program to the limits that adapters enforce
 * and software devices forgive. Each queue is exactly as long as was asked, a send queue's entries are
 * freed only when a later completion is polled, and a completion queue must have room for all that could
 * complete. A breach ends the process. These make it resemble particular adapters:
 *
 *   STRICT_INLINE=N    it refuses more inline data, or with STRICT_CLAMPS=1 grants only so much
 *   STRICT_SENDS=N     it refuses a longer send queue, whatever max_qp_wr says, and leaves errno alone
 *   STRICT_VENDOR=N    its vendor
 *   STRICT_REORDERS=1  the last byte of a write lands a millisecond before the rest
 *   STRICT_ETHERNET=1  it is a RoCE port on the loopback interface
 *
 * Its port is a limited member of partition 1 at index 1, and of partition 2 at index 2, and a full
 * member of partition 1 at index 3. Its GID 1 is unassigned.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <net/if.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SHOWN __attribute__((visibility("default")))
#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

enum { MAX_QPS = 65536 };

struct books {
	struct ibv_qp_cap cap;
	uint64_t posted, freed, receives;
	uint64_t *signalled, asked, polled; /* a ring of how much each completion frees */
};

static struct books books[MAX_QPS];
static struct ibv_context_ops real;
static struct verbs_context real_extended;
static struct ibv_qp_ex real_builder;

static unsigned long setting(const char *name, unsigned long otherwise)
{
	const char *text = getenv(name);

	return text ? strtoul(text, NULL, 0) : otherwise;
}

static void require(bool kept, const char *breach)
{
	if (kept)
		return;
	fprintf(stderr, "strict: %s\n", breach);
	_exit(70);
}

/* The reference device does not use a completion queue's handle, which here counts the free entries. */
static void reserve_completion(struct ibv_cq *cq)
{
	require(cq->handle-- != 0, "the completion queue could overrun");
}

static void count_send(struct ibv_qp *qp, unsigned flags, size_t bytes)
{
	struct books *own = &books[qp->qp_num];

	require(++own->posted - own->freed <= own->cap.max_send_wr, "the send queue is full");
	require(!(flags & IBV_SEND_INLINE) || bytes <= own->cap.max_inline_data, "too much inline data");
	if (!(flags & IBV_SEND_SIGNALED))
		return;
	reserve_completion(qp->send_cq);
	own->signalled[own->asked++ % own->cap.max_send_wr] = own->posted;
}

static void write_last_byte(struct ibv_qp *qp, struct ibv_send_wr wr)
{
	uint32_t skipped = wr.sg_list->length - 1;

	wr.sg_list = &(struct ibv_sge){ wr.sg_list->addr + skipped, 1, wr.sg_list->lkey };
	wr.wr.rdma.remote_addr += skipped;
	wr.send_flags = 0;
	real.post_send(qp, &wr, &(struct ibv_send_wr *){ NULL });
	usleep(1000);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	for (const struct ibv_send_wr *wr = first; wr; wr = wr->next) {
		bool atomic =
			wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
		size_t bytes = 0;

		require((uint32_t)wr->num_sge <= books[qp->qp_num].cap.max_send_sge,
			"too many scatter entries");
		for (int i = 0; i < wr->num_sge; bytes += wr->sg_list[i++].length)
			require(wr->sg_list[i].length,
				"an empty scatter entry, which some adapters take for 2 GiB");
		require(!atomic || (bytes == 8 && (wr->wr.atomic.remote_addr | wr->sg_list->addr) % 8 == 0),
			"an atomic operation is not on 8 aligned bytes");
		require(!(atomic || wr->opcode == IBV_WR_RDMA_READ) || !(wr->send_flags & IBV_SEND_INLINE),
			"a fetch is inline");
		count_send(qp, wr->send_flags, bytes);
	}
	if (first && first->opcode == IBV_WR_RDMA_WRITE && setting("STRICT_REORDERS", 0))
		write_last_byte(qp, *first);
	return real.post_send(qp, first, bad);
}

static void set_entry(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint32_t bytes)
{
	count_send(&qp->qp_base, qp->wr_flags & ~IBV_SEND_INLINE, bytes);
	real_builder.wr_set_sge(qp, key, address, bytes);
}

static void set_inline(struct ibv_qp_ex *qp, void *address, size_t bytes)
{
	count_send(&qp->qp_base, qp->wr_flags | IBV_SEND_INLINE, bytes);
	real_builder.wr_set_inline_data(qp, address, bytes);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *first, struct ibv_recv_wr **bad)
{
	struct books *own = &books[qp->qp_num];

	for (const struct ibv_recv_wr *wr = first; wr; wr = wr->next) {
		require(++own->receives <= own->cap.max_recv_wr, "the receive queue is full");
		reserve_completion(qp->recv_cq);
	}
	return real.post_recv(qp, first, bad);
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *wc)
{
	int found = real.poll_cq(cq, room, wc);

	for (int i = 0; i < found; i++, cq->handle++) {
		struct books *own = &books[wc[i].qp_num];

		if (wc[i].opcode & IBV_WC_RECV)
			own->receives--;
		else
			own->freed = own->signalled[own->polled++ % own->cap.max_send_wr];
	}
	return found;
}

SHOWN struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
				   struct ibv_comp_channel *channel, int comp_vector)
{
	struct ibv_cq *cq = NEXT(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);

	cq->handle = cqe;
	return cq;
}

SHOWN struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	struct ibv_qp_cap *cap = &qp_init_attr->cap;
	uint32_t most_inline = setting("STRICT_INLINE", 1024);

	if (cap->max_inline_data > most_inline && setting("STRICT_CLAMPS", 0))
		cap->max_inline_data = most_inline;
	if (cap->max_inline_data > most_inline || cap->max_send_wr > setting("STRICT_SENDS", UINT32_MAX))
		return NULL;
	struct ibv_qp *qp = NEXT(ibv_create_qp)(pd, qp_init_attr);

	if (qp)
		books[qp->qp_num] =
			(struct books){ *cap, .signalled = calloc(cap->max_send_wr, sizeof(uint64_t)) };
	return qp;
}

/* The reference device makes the queue pair through ibv_create_qp(), and so through the above. */
static struct ibv_qp *create_builder(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
{
	struct ibv_qp_ex *qp = (struct ibv_qp_ex *)real_extended.create_qp_ex(context, init);

	if (qp) {
		real_builder = *qp;
		qp->wr_set_sge = set_entry;
		qp->wr_set_inline_data = set_inline;
	}
	return (struct ibv_qp *)qp;
}

SHOWN int ibv_destroy_qp(struct ibv_qp *qp)
{
	fprintf(stderr, "strict: checked %llu\n", (unsigned long long)books[qp->qp_num].posted);
	free(books[qp->qp_num].signalled);
	return NEXT(ibv_destroy_qp)(qp);
}

SHOWN struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = NEXT(ibv_open_device)(device);
	struct verbs_context *extended = verbs_get_ctx(context);

	real = context->ops;
	context->ops.post_send = post_send;
	context->ops.post_recv = post_recv;
	context->ops.poll_cq = poll_cq;
	if (extended) {
		real_extended = *extended;
		extended->create_qp_ex = create_builder;
	}
	return context;
}

SHOWN int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	int rc = NEXT(ibv_query_device)(context, device_attr);

	device_attr->vendor_id = setting("STRICT_VENDOR", 0);
	device_attr->max_cqe = 4096;
	return rc;
}

#undef ibv_query_port
SHOWN int ibv_query_port(struct ibv_context *context, uint8_t port_num,
			 struct _compat_ibv_port_attr *port_attr)
{
	int rc = NEXT(ibv_query_port)(context, port_num, port_attr);

	((struct ibv_port_attr *)port_attr)->pkey_tbl_len = 4;
	if (setting("STRICT_ETHERNET", 0))
		((struct ibv_port_attr *)port_attr)->link_layer = IBV_LINK_LAYER_ETHERNET;
	return rc;
}

SHOWN int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
	(void)context, (void)port_num;
	*pkey = htobe16(((const uint16_t[]){ 0xffff, 0x0001, 0x0002, 0x8001 })[index]);
	return 0;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier)
SHOWN ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
				   size_t max_entries, uint32_t flags, size_t entry_size)
{
	ssize_t count = NEXT(_ibv_query_gid_table)(context, entries, max_entries, flags, entry_size);

	if (setting("STRICT_ETHERNET", 0)) {
		entries->gid_type = IBV_GID_TYPE_ROCE_V2;
		entries->ndev_ifindex = if_nametoindex("lo");
	} else {
		entries[count++] =
			(struct ibv_gid_entry){ .gid.raw = { 0xfe, 0x80 }, .gid_index = 1, .port_num = 1 };
	}
	return count;
}
