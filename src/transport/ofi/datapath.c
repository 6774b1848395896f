/* SPDX-License-Identifier: BSD-2-Clause */
/* The libfabric data path: the loops' instance for this transport, and the plug-in's one symbol. */
#include "loop/loops.h"
#include "loop/walk.h"
#include "transport/ofi/ofi.h"

#include <errno.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

enum { POLL_BATCH = 64 };

/* Where an atomic operation's values lie in its slot of the source buffer. */
enum { RESULT_AT = 0, OPERAND_AT = 8, COMPARE_AT = 16 };

static COLD int post_failed(struct lane *lane, ssize_t status)
{
	if (status == -FI_ENOMEM)
		return fabric_check(fabric_lane(lane)->info, -FI_ENOMEM, "take a request", &lane->error);
	return fail(&lane->error, "post", NULL, "libfabric refused a request: %s", fi_strerror((int)-status));
}

/* The next free ticket. It stays free until take_ticket(), since a post may be turned away. */
static ALWAYS_INLINE struct ticket *next_ticket(struct fabric_lane *lane, struct fabric_queue *queue,
						bool is_note)
{
	lane->free_tickets->queue = queue;
	lane->free_tickets->is_note = is_note;
	return lane->free_tickets;
}

static ALWAYS_INLINE void free_ticket(struct fabric_lane *lane, struct ticket *ticket)
{
	ticket->next_free = lane->free_tickets;
	lane->free_tickets = ticket;
}

static ALWAYS_INLINE void take_ticket(struct fabric_lane *lane)
{
	lane->free_tickets = lane->free_tickets->next_free;
}

/* A write's immediate data names its queue, because its arrival comes with no context. */
static ALWAYS_INLINE ssize_t inject(const struct fabric_queue *q, enum op op, uint64_t offset, size_t bytes)
{
	const void *from = q->base.source + offset;
	uint64_t to = q->remote_memory + offset;

	switch (op) {
	case OP_SEND:
		return fi_inject(q->endpoint, from, bytes, q->peer);
	case OP_SEND_IMM:
		return fi_injectdata(q->endpoint, from, bytes, q->index, q->peer);
	case OP_WRITE:
		return fi_inject_write(q->endpoint, from, bytes, q->peer, to, q->remote_key);
	default:
		return fi_inject_writedata(q->endpoint, from, bytes, q->index, q->peer, to, q->remote_key);
	}
}

static ssize_t post(const struct fabric_queue *q, enum op op, uint64_t offset, size_t bytes,
		    struct ticket *ticket)
{
	uint8_t *here = q->base.source + offset;
	uint64_t there = q->remote_memory + offset, key = q->remote_key;
	void *desc = q->source.descriptor;

	switch (op) {
	case OP_SEND:
		return fi_send(q->endpoint, here, bytes, desc, q->peer, ticket);
	case OP_SEND_IMM:
		return fi_senddata(q->endpoint, here, bytes, desc, q->index, q->peer, ticket);
	case OP_WRITE:
		return fi_write(q->endpoint, here, bytes, desc, q->peer, there, key, ticket);
	case OP_WRITE_IMM:
		return fi_writedata(q->endpoint, here, bytes, desc, q->index, q->peer, there, key, ticket);
	case OP_READ:
		return fi_read(q->endpoint, here, bytes, desc, q->peer, there, key, ticket);
	case OP_FETCH_ADD:
		return fi_fetch_atomic(q->endpoint, here + OPERAND_AT, 1, desc, here + RESULT_AT, desc,
				       q->peer, there, key, FI_UINT64, FI_SUM, ticket);
	default:
		return fi_compare_atomic(q->endpoint, here + OPERAND_AT, 1, desc, here + COMPARE_AT, desc,
					 here + RESULT_AT, desc, q->peer, there, key, FI_UINT64, FI_CSWAP,
					 ticket);
	}
}

static __attribute__((noinline)) int vary(struct lane *lane, struct queue *queue, uint64_t number,
					  struct cut *cut)
{
	*cut = walk_cut(lane, number);
	if (lane->shape.verifies && op_is_atomic(lane->shape.op)) {
		uint64_t lap = walk_lap(lane, number), *slot = (uint64_t *)(queue->source + cut->offset);

		slot[OPERAND_AT / sizeof *slot] = lane->shape.op == OP_FETCH_ADD ? 1 : lap + 1;
		slot[COMPARE_AT / sizeof *slot] = lap;
	}
	return lane->before_post ? lane->before_post(lane, queue, number) : 0;
}

static ALWAYS_INLINE int backend_post(struct lane *base, struct queue *each, uint32_t count, bool last)
{
	struct fabric_lane *lane = fabric_lane(base);
	struct fabric_queue *queue = fabric_queue(each);
	const struct shape *shape = &base->shape;

	(void)last; /* every request has a completion of its own */
	for (uint32_t i = 0; i < count; i++) {
		struct cut cut = { lane_slot_offset(base, each->cursor + i), shape->size_bytes, 0 };

		if (unlikely(shape->varies) && vary(base, each, each->completed + each->flying + i, &cut))
			return -1;
		ssize_t status = lane->injects ? inject(queue, shape->op, cut.offset, cut.bytes)
					       : post(queue, shape->op, cut.offset, cut.bytes,
						      next_ticket(lane, queue, false));

		if (unlikely(status))
			return status == -FI_EAGAIN ? (int)i : post_failed(base, status);
		if (!lane->injects)
			take_ticket(lane);
	}
	return (int)count;
}

static ALWAYS_INLINE int backend_post_one(struct lane *lane, struct queue *queue, uint32_t cursor)
{
	(void)cursor; /* a ping-pong has one slot */
	return backend_post(lane, queue, 1, false);
}

static ALWAYS_INLINE bool backend_posts_at_once(const struct lane *lane)
{
	return fabric_lane(lane)->injects;
}

static ALWAYS_INLINE bool backend_lands_unpolled(void)
{
	return false;
}

int fabric_post_receive(struct fabric_lane *lane, struct fabric_queue *queue)
{
	uint64_t offset = lane->base.shape.varies ? walk_cut(&lane->base, queue->receives_posted).offset : 0;
	void *place = lane->receive_bytes ? queue->base.target + offset : (void *)&queue->nothing_at;
	ssize_t status = fi_recv(queue->endpoint, place, lane->receive_bytes,
				 (lane->receive_bytes ? &queue->target : &queue->nothing)->descriptor,
				 FI_ADDR_UNSPEC, next_ticket(lane, queue, false));

	if (likely(!status)) {
		queue->receives_posted++;
		take_ticket(lane);
	} else if (status == -FI_EAGAIN) {
		queue->receives_owed++;
		lane->owes_receives = true;
	} else {
		return post_failed(&lane->base, status);
	}
	return 0;
}

/* A provider may turn a receive away, like any request, until it has been polled. */
static COLD int post_owed_receives(struct fabric_lane *lane)
{
	lane->owes_receives = false;
	for_each_queue(each, &lane->base) {
		struct fabric_queue *queue = fabric_queue(each);
		uint32_t owed = queue->receives_owed;

		for (queue->receives_owed = 0; owed && !queue->receives_owed; owed--)
			if (fabric_post_receive(lane, queue))
				return -1;
		queue->receives_owed += owed;
	}
	return 0;
}

static ALWAYS_INLINE int backend_replenish(struct lane *lane, struct queue *queue)
{
	if (!fabric_lane(lane)->takes_receives)
		return 0;
	return fabric_post_receive(fabric_lane(lane), fabric_queue(queue));
}

static COLD int poll_failed(struct fabric_lane *lane, ssize_t status)
{
	struct fi_cq_err_entry entry = { .err = (int)-status };
	const char *detail = NULL;
	char text[256] = "";

	if (status == -FI_EAVAIL && fi_cq_readerr(lane->cq, &entry, 0) > 0)
		detail = fi_cq_strerror(lane->cq, entry.prov_errno, entry.err_data, text, sizeof text - 1);
	if (entry.err == FI_ENOMEM)
		return fabric_check(lane->info, -FI_ENOMEM, "finish a request", &lane->base.error);
	if (!detail || !entry.prov_errno)
		return fail(&lane->base.error, "completion", NULL, "a request ended with '%s'",
			    fi_strerror(entry.err));
	return fail(&lane->base.error, "completion", NULL, "a request ended with '%s' (provider code %d: %s)",
		    fi_strerror(entry.err), entry.prov_errno, detail);
}

static ALWAYS_INLINE int take_write(struct fabric_lane *lane, const struct fi_cq_data_entry *entry,
				    bool streaming)
{
	struct lane *base = &lane->base;
	struct ticket *ticket = entry->op_context;

	if (!lane->takes_receives || !ticket)
		return likely(entry->data < base->shape.queues)
			       ? lane_on_arrival(base, lane_queue(base, entry->data))
			       : 0;
	struct fabric_queue *queue = ticket->queue;

	free_ticket(lane, ticket);
	if (lane_on_arrival(base, &queue->base))
		return -1;
	return streaming ? fabric_post_receive(lane, queue) : 0;
}

static ALWAYS_INLINE int take_completion(struct fabric_lane *lane, const struct fi_cq_data_entry *entry,
					 bool streaming)
{
	struct lane *base = &lane->base;

	/* shm in libfabric 2.1 says of a write's arrival only that it has data. */
	if (entry->flags & FI_REMOTE_WRITE || entry->flags == FI_REMOTE_CQ_DATA)
		return take_write(lane, entry, streaming);
	struct ticket *ticket = entry->op_context;
	struct fabric_queue *queue = ticket->queue;

	free_ticket(lane, ticket);
	if (!(entry->flags & FI_RECV)) {
		if (likely(!ticket->is_note))
			return lane_on_completion(base, &queue->base, streaming);
		queue->base.noting = false;
		return 0;
	}
	if (unlikely(!entry->len)) {
		/* sm2 delivers the data, but loses the flag FI_REMOTE_CQ_DATA. */
		uint32_t word = base->shape.blank ? 0 : (uint32_t)entry->data;

		return lane_on_note(base, &queue->base, word) ?: fabric_post_receive(lane, queue);
	}
	return lane_on_arrival(base, &queue->base) ?: streaming ? fabric_post_receive(lane, queue) : 0;
}

static ALWAYS_INLINE int backend_poll(struct lane *base, bool streaming)
{
	struct fabric_lane *lane = fabric_lane(base);
	struct fi_cq_data_entry entries[POLL_BATCH];
	ssize_t found = fi_cq_read(lane->cq, entries, POLL_BATCH);

	if (unlikely(lane->owes_receives) && post_owed_receives(lane))
		return -1;
	if (found < 0)
		return likely(found == -FI_EAGAIN) ? 0 : poll_failed(lane, found);
	for (ssize_t i = 0; i < found; i++)
		if (unlikely(take_completion(lane, &entries[i], streaming)))
			return -1;
	return (int)found;
}

/*
 * A provider makes its send buffers for the first note, and if it cannot, only asks us to try again. One
 * ENOMEM proves nothing, since it may have tried huge pages first.
 */
static int note_turned_away(struct fabric_lane *lane)
{
	enum { TRIES = 16 };

	lane->short_of_memory = errno == ENOMEM ? lane->short_of_memory + 1 : 0;
	if (lane->short_of_memory < TRIES)
		return 0;
	return fabric_check(lane->info, -FI_ENOMEM, "make its send buffers", &lane->base.error);
}

static int send_note(struct lane *base, struct queue *each, uint32_t word)
{
	struct fabric_lane *lane = fabric_lane(base);
	struct fabric_queue *queue = fabric_queue(each);
	struct ticket *ticket = next_ticket(lane, queue, true);
	void *from = &queue->nothing_at, *desc = queue->nothing.descriptor;

	errno = 0;
	ssize_t status = base->shape.blank
				 ? fi_send(queue->endpoint, from, 0, desc, queue->peer, ticket)
				 : fi_senddata(queue->endpoint, from, 0, desc, word, queue->peer, ticket);

	if (status)
		return status == -FI_EAGAIN ? note_turned_away(lane) : post_failed(base, status);
	lane->short_of_memory = 0;
	take_ticket(lane);
	return 1;
}

static int sleep_on_queue(struct lane *base, int timeout_ms)
{
	struct fabric_lane *lane = fabric_lane(base);

	if (lane->owes_receives ||
	    fi_trywait(lane->fabric, &(struct fid *){ &lane->cq->fid }, 1) != FI_SUCCESS)
		return 0;
	return lane_wait_for(base, lane->wait_fd, timeout_ms) < 0 ? -1 : 0;
}

__attribute__((visibility("default"))) const struct transport fabric_transport = {
	.version = RDMAMETER_VERSION,
	.lane_bytes = sizeof(struct fabric_lane),
	.queue_bytes = sizeof(struct fabric_queue),
	.loops = LOOPS(send_note, sleep_on_queue),
	.start_for_children = fabric_start_for_children,
	.open_device = fabric_open_device,
	.describe_device = fabric_describe_device,
	.agree = fabric_agree,
	.explain = fabric_explain,
	.close_device = fabric_close_device,
	.open = fabric_open,
	.describe = fabric_describe,
	.connect = fabric_connect,
	.arm = fabric_arm,
	.report = fabric_report,
	.close = fabric_close,
	.connector = &fabric_connector,
	.registrar = &fabric_registrar,
};
