/* SPDX-License-Identifier: BSD-2-Clause */
/* The hooks for libfabric's posts: messages, tagged messages, RMA and atomics. */
#include "trace/ofi/datapath.h"
#include "trace/ofi/peers.h"
#include "trace/ofi/pending.h"

#include <infiniband/verbs.h>

/* Kinds of message */
enum {
	SEND = IBV_WR_SEND,
	SEND_IMM = IBV_WR_SEND_WITH_IMM,
	WRITE = IBV_WR_RDMA_WRITE,
	WRITE_IMM = IBV_WR_RDMA_WRITE_WITH_IMM,
	READ = IBV_WR_RDMA_READ,
	ANY_ATOMIC = MESSAGE_ATOMIC,
	RECV = MESSAGE_RECV,
};

enum post_style { DEFAULT_FLAGS, OWN_FLAGS, NO_COMPLETION };

struct fabric_request {
	uint32_t kind;
	size_t bytes;
	fi_addr_t address;
	const void *context;
	enum post_style style;
	uint64_t flags;
};

struct open_post {
	struct traced_fid *endpoint;
	struct data_timer timer;
	struct traced_peer *peer;      /* NULL if it is not counted */
	struct pending_table *pending; /* NULL if no completion is expected */
	struct pending_post post;
};

static size_t iov_bytes(const struct iovec *iov, size_t count)
{
	size_t bytes = 0;

	for (size_t i = 0; iov && i < count; i++)
		bytes += iov[i].iov_len;
	return bytes;
}

static size_t type_bytes(enum fi_datatype type)
{
	static const uint8_t sizes[] = {
		[FI_INT8] = 1,
		[FI_UINT8] = 1,
		[FI_INT16] = 2,
		[FI_UINT16] = 2,
		[FI_INT32] = 4,
		[FI_UINT32] = 4,
		[FI_INT64] = 8,
		[FI_UINT64] = 8,
		[FI_FLOAT] = 4,
		[FI_DOUBLE] = 8,
		[FI_FLOAT_COMPLEX] = 8,
		[FI_DOUBLE_COMPLEX] = 16,
		[FI_LONG_DOUBLE] = sizeof(long double),
		[FI_LONG_DOUBLE_COMPLEX] = 2 * sizeof(long double),
		[FI_INT128] = 16,
		[FI_UINT128] = 16,
	};

	return (size_t)type < ARRAY_SIZE(sizes) ? sizes[type] : 0;
}

/* FI_ATOMIC_READ needs no list. */
static size_t ioc_bytes(const struct fi_ioc *ioc, size_t count, enum fi_datatype type)
{
	size_t items = 0;

	for (size_t i = 0; ioc && i < count; i++)
		items += ioc[i].count;
	return items * type_bytes(type);
}

/* @change is 1, or -1 to take it back. */
static void count_send(const struct open_post *open, int64_t change)
{
	struct queue_stats *queue = &open->post.stats->send;

	__atomic_fetch_add(&queue->posted, change * (open->pending ? SIGNALLED_REQUEST : UNSIGNALLED_REQUEST),
			   __ATOMIC_RELAXED);
	__atomic_fetch_add(&queue->bytes, change * open->post.bytes, __ATOMIC_RELAXED);
}

/* Before the post, since another thread may have the completion before that returns. */
static void post_begin(struct open_post *open, struct fid_ep *ep, enum fabric_call call,
		       struct fabric_request request)
{
	struct traced_fid *record = fid_record(ep);
	const struct traced_endpoint *endpoint = &record->endpoint;
	enum direction way = request.kind == RECV ? RECEIVE : TRANSMIT;
	uint64_t flags = request.style == OWN_FLAGS ? request.flags : endpoint->queues[way].flags;
	bool completes = request.style != NO_COMPLETION &&
			 (!endpoint->queues[way].selective || (flags & FI_COMPLETION));
	/* A multicast address is not one to look up: udp's is a pointer. */
	bool in_av = way == TRANSMIT && endpoint->av && !(flags & FI_MULTICAST);

	if (request.kind == SEND || request.kind == SEND_IMM || request.kind == RECV)
		request.bytes -= MIN(request.bytes, endpoint->prefix_bytes);
	*open = (struct open_post){ record };
	if (thread_counts())
		open->peer = peer_of(record, in_av ? request.address : FI_ADDR_UNSPEC);
	open->timer = fabric_data_enter(call);
	if (!open->peer)
		return;
	open->post = (struct pending_post){ request.context,   record,	      open->peer->stats,
					    open->timer.began, request.bytes, way == RECEIVE ? flags : 0,
					    request.kind };
	if (completes && endpoint->queues[way].pending &&
	    pending_add(endpoint->queues[way].pending, &open->post))
		open->pending = endpoint->queues[way].pending;
	if (way == TRANSMIT)
		count_send(open, 1);
	if (open->timer.began) /* our own work is not the call's */
		open->timer.began = now_ticks();
}

static ssize_t post_end(const struct open_post *open, ssize_t rc)
{
	bool sends = open->post.kind != RECV;

	fabric_data_leave(&open->timer, rc);
	if (!open->peer)
		return rc;
	if (rc && open->pending)
		pending_cancel(open->pending, &open->post);
	if (rc && sends)
		count_send(open, -1);
	if (!rc && sends && open->timer.began)
		message_count(open->timer.counts, open->post.kind, MIN(open->post.bytes, UINT32_MAX), 1);
	/* A connected endpoint may take receives before it has a peer. */
	if (!rc && !open->peer->named && (sends || open->endpoint->endpoint.av))
		peer_name(open->endpoint, open->peer);
	return rc;
}

/* clang-format off */
#define PLAIN(kind, bytes) ((struct fabric_request){ kind, bytes, peer, context, DEFAULT_FLAGS })
#define INJECTED(kind, bytes) ((struct fabric_request){ kind, bytes, peer, NULL, NO_COMPLETION })
#define MESSAGE_OF(kind, bytes) ((struct fabric_request){ kind, bytes, msg->addr, msg->context, OWN_FLAGS, flags })
#define MESSAGE(kind) MESSAGE_OF(kind, iov_bytes(msg->msg_iov, msg->iov_count))
#define ATOMIC_MESSAGE MESSAGE_OF(ANY_ATOMIC, ioc_bytes(msg->msg_iov, msg->iov_count, msg->datatype))
#define WITH_DATA(kind) (flags & FI_REMOTE_CQ_DATA ? kind##_IMM : (kind))

#define VECTOR const struct iovec *iov, void **desc, size_t count
#define REMOTE uint64_t remote, uint64_t key
#define ATOMIC enum fi_datatype type, enum fi_op op

/* Each one's table, field, name, request, arguments and parameters. */
#define MSG_POSTS(X) \
	X(msg, recv, fi_recv, PLAIN(RECV, length), (ep, buffer, length, desc, peer, context), void *buffer, \
	  size_t length, void *desc, fi_addr_t peer, void *context) \
	X(msg, recvv, fi_recvv, PLAIN(RECV, iov_bytes(iov, count)), (ep, iov, desc, count, peer, context), \
	  VECTOR, fi_addr_t peer, void *context) \
	X(msg, recvmsg, fi_recvmsg, MESSAGE(RECV), (ep, msg, flags), const struct fi_msg *msg, uint64_t \
	  flags) \
	X(msg, send, fi_send, PLAIN(SEND, length), (ep, buffer, length, desc, peer, context), const void \
	  *buffer, size_t length, void *desc, fi_addr_t peer, void *context) \
	X(msg, sendv, fi_sendv, PLAIN(SEND, iov_bytes(iov, count)), (ep, iov, desc, count, peer, context), \
	  VECTOR, fi_addr_t peer, void *context) \
	X(msg, sendmsg, fi_sendmsg, MESSAGE(WITH_DATA(SEND)), (ep, msg, flags), const struct fi_msg *msg, \
	  uint64_t flags) \
	X(msg, inject, fi_inject, INJECTED(SEND, length), (ep, buffer, length, peer), const void *buffer, \
	  size_t length, fi_addr_t peer) \
	X(msg, senddata, fi_senddata, PLAIN(SEND_IMM, length), (ep, buffer, length, desc, data, peer, \
	  context), const void *buffer, size_t length, void *desc, uint64_t data, fi_addr_t peer, void \
	  *context) \
	X(msg, injectdata, fi_injectdata, INJECTED(SEND_IMM, length), (ep, buffer, length, data, peer), \
	  const void *buffer, size_t length, uint64_t data, fi_addr_t peer)

#define TAGGED_POSTS(X) \
	X(tagged, recv, fi_trecv, PLAIN(RECV, length), (ep, buffer, length, desc, peer, tag, ignore, \
	  context), void *buffer, size_t length, void *desc, fi_addr_t peer, uint64_t tag, uint64_t ignore, \
	  void *context) \
	X(tagged, recvv, fi_trecvv, PLAIN(RECV, iov_bytes(iov, count)), (ep, iov, desc, count, peer, tag, \
	  ignore, context), VECTOR, fi_addr_t peer, uint64_t tag, uint64_t ignore, void *context) \
	X(tagged, recvmsg, fi_trecvmsg, MESSAGE(RECV), (ep, msg, flags), const struct fi_msg_tagged *msg, \
	  uint64_t flags) \
	X(tagged, send, fi_tsend, PLAIN(SEND, length), (ep, buffer, length, desc, peer, tag, context), \
	  const void *buffer, size_t length, void *desc, fi_addr_t peer, uint64_t tag, void *context) \
	X(tagged, sendv, fi_tsendv, PLAIN(SEND, iov_bytes(iov, count)), (ep, iov, desc, count, peer, tag, \
	  context), VECTOR, fi_addr_t peer, uint64_t tag, void *context) \
	X(tagged, sendmsg, fi_tsendmsg, MESSAGE(WITH_DATA(SEND)), (ep, msg, flags), const struct \
	  fi_msg_tagged *msg, uint64_t flags) \
	X(tagged, inject, fi_tinject, INJECTED(SEND, length), (ep, buffer, length, peer, tag), const void \
	  *buffer, size_t length, fi_addr_t peer, uint64_t tag) \
	X(tagged, senddata, fi_tsenddata, PLAIN(SEND_IMM, length), (ep, buffer, length, desc, data, peer, \
	  tag, context), const void *buffer, size_t length, void *desc, uint64_t data, fi_addr_t peer, \
	  uint64_t tag, void *context) \
	X(tagged, injectdata, fi_tinjectdata, INJECTED(SEND_IMM, length), (ep, buffer, length, data, peer, \
	  tag), const void *buffer, size_t length, uint64_t data, fi_addr_t peer, uint64_t tag)

#define RMA_POSTS(X) \
	X(rma, read, fi_read, PLAIN(READ, length), (ep, buffer, length, desc, peer, remote, key, context), \
	  void *buffer, size_t length, void *desc, fi_addr_t peer, REMOTE, void *context) \
	X(rma, readv, fi_readv, PLAIN(READ, iov_bytes(iov, count)), (ep, iov, desc, count, peer, remote, \
	  key, context), VECTOR, fi_addr_t peer, REMOTE, void *context) \
	X(rma, readmsg, fi_readmsg, MESSAGE(READ), (ep, msg, flags), const struct fi_msg_rma *msg, uint64_t \
	  flags) \
	X(rma, write, fi_write, PLAIN(WRITE, length), (ep, buffer, length, desc, peer, remote, key, \
	  context), const void *buffer, size_t length, void *desc, fi_addr_t peer, REMOTE, void *context) \
	X(rma, writev, fi_writev, PLAIN(WRITE, iov_bytes(iov, count)), (ep, iov, desc, count, peer, remote, \
	  key, context), VECTOR, fi_addr_t peer, REMOTE, void *context) \
	X(rma, writemsg, fi_writemsg, MESSAGE(WITH_DATA(WRITE)), (ep, msg, flags), const struct fi_msg_rma \
	  *msg, uint64_t flags) \
	X(rma, inject, fi_inject_write, INJECTED(WRITE, length), (ep, buffer, length, peer, remote, key), \
	  const void *buffer, size_t length, fi_addr_t peer, REMOTE) \
	X(rma, writedata, fi_writedata, PLAIN(WRITE_IMM, length), (ep, buffer, length, desc, data, peer, \
	  remote, key, context), const void *buffer, size_t length, void *desc, uint64_t data, fi_addr_t \
	  peer, REMOTE, void *context) \
	X(rma, injectdata, fi_inject_writedata, INJECTED(WRITE_IMM, length), (ep, buffer, length, data, \
	  peer, remote, key), const void *buffer, size_t length, uint64_t data, fi_addr_t peer, REMOTE)

#define ATOMIC_POSTS(X) \
	X(atomic, write, fi_atomic, PLAIN(ANY_ATOMIC, count * type_bytes(type)), (ep, buffer, count, desc, \
	  peer, remote, key, type, op, context), const void *buffer, size_t count, void *desc, fi_addr_t \
	  peer, REMOTE, ATOMIC, void *context) \
	X(atomic, writev, fi_atomicv, PLAIN(ANY_ATOMIC, ioc_bytes(iov, count, type)), (ep, iov, desc, \
	  count, peer, remote, key, type, op, context), const struct fi_ioc *iov, void **desc, size_t \
	  count, fi_addr_t peer, REMOTE, ATOMIC, void *context) \
	X(atomic, writemsg, fi_atomicmsg, ATOMIC_MESSAGE, (ep, msg, flags), const struct fi_msg_atomic \
	  *msg, uint64_t flags) \
	X(atomic, inject, fi_inject_atomic, INJECTED(ANY_ATOMIC, count * type_bytes(type)), (ep, buffer, \
	  count, peer, remote, key, type, op), const void *buffer, size_t count, fi_addr_t peer, REMOTE, \
	  ATOMIC) \
	X(atomic, readwrite, fi_fetch_atomic, PLAIN(ANY_ATOMIC, count * type_bytes(type)), (ep, buffer, \
	  count, desc, result, result_desc, peer, remote, key, type, op, context), const void *buffer, \
	  size_t count, void *desc, void *result, void *result_desc, fi_addr_t peer, REMOTE, ATOMIC, void \
	  *context) \
	X(atomic, readwritev, fi_fetch_atomicv, PLAIN(ANY_ATOMIC, ioc_bytes(iov, count, type)), (ep, iov, \
	  desc, count, results, result_desc, result_count, peer, remote, key, type, op, context), const \
	  struct fi_ioc *iov, void **desc, size_t count, struct fi_ioc *results, void **result_desc, size_t \
	  result_count, fi_addr_t peer, REMOTE, ATOMIC, void *context) \
	X(atomic, readwritemsg, fi_fetch_atomicmsg, ATOMIC_MESSAGE, (ep, msg, results, result_desc, \
	  result_count, flags), const struct fi_msg_atomic *msg, struct fi_ioc *results, void \
	  **result_desc, size_t result_count, uint64_t flags) \
	X(atomic, compwrite, fi_compare_atomic, PLAIN(ANY_ATOMIC, count * type_bytes(type)), (ep, buffer, \
	  count, desc, compare, compare_desc, result, result_desc, peer, remote, key, type, op, context), \
	  const void *buffer, size_t count, void *desc, const void *compare, void *compare_desc, void \
	  *result, void *result_desc, fi_addr_t peer, REMOTE, ATOMIC, void *context) \
	X(atomic, compwritev, fi_compare_atomicv, PLAIN(ANY_ATOMIC, ioc_bytes(iov, count, type)), (ep, iov, \
	  desc, count, compares, compare_desc, compare_count, results, result_desc, result_count, peer, \
	  remote, key, type, op, context), const struct fi_ioc *iov, void **desc, size_t count, const \
	  struct fi_ioc *compares, void **compare_desc, size_t compare_count, struct fi_ioc *results, void \
	  **result_desc, size_t result_count, fi_addr_t peer, REMOTE, ATOMIC, void *context) \
	X(atomic, compwritemsg, fi_compare_atomicmsg, ATOMIC_MESSAGE, (ep, msg, compares, compare_desc, \
	  compare_count, results, result_desc, result_count, flags), const struct fi_msg_atomic *msg, const \
	  struct fi_ioc *compares, void **compare_desc, size_t compare_count, struct fi_ioc *results, void \
	  **result_desc, size_t result_count, uint64_t flags)

#define DEFINE(table, field, name, request, arguments, ...) \
	static ssize_t hook_##name(struct fid_ep *ep, __VA_ARGS__) \
	{ \
		struct open_post open; \
		post_begin(&open, ep, CALL_##name, request); \
		return post_end(&open, open.endpoint->real.ep.table->field arguments); \
	}
#define LIST(table, field, name, ...) .field = hook_##name,

MSG_POSTS(DEFINE)
TAGGED_POSTS(DEFINE)
RMA_POSTS(DEFINE)
ATOMIC_POSTS(DEFINE)

const struct fi_ops_msg msg_hooks = { MSG_POSTS(LIST) };
const struct fi_ops_tagged tagged_hooks = { TAGGED_POSTS(LIST) };
const struct fi_ops_rma rma_hooks = { RMA_POSTS(LIST) };
const struct fi_ops_atomic atomic_hooks = { ATOMIC_POSTS(LIST) };
/* clang-format on */
