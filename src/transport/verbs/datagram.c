/* SPDX-License-Identifier: BSD-2-Clause */
/* A UD QP that serves many peers, with completion time stamps where the adapter has them. */
#include "transport/datagram.h"

#include "host/machine.h"
#include "transport/verbs/cq.h"
#include "transport/verbs/verbs.h"

#include <string.h>

enum { SENDS = 128, RECEIVES = 256, GRH_ROOM = 40, LARGEST_MTU = 4096, DATAGRAM_QKEY = 0x72646d77 };
enum { MULTICAST_QPN = 0xffffff, FIRST_MULTICAST_LID = 0xc000 };

/* Big-endian. */
struct ud_address {
	struct in6_addr gid;
	uint32_t qpn;
	uint16_t lid;
	uint8_t needs_grh;
};

struct ud_peer {
	struct ibv_ah *ah;
	uint32_t qpn;
};

struct ud_buffers {
	struct datagram_event sends[SENDS];
	uint8_t receives[RECEIVES][GRH_ROOM + DATAGRAM_BYTES];
	uint8_t excess[LARGEST_MTU]; /* shared by all receives: a message that did not fit would break the QP
				      */
};

struct ud_endpoint {
	struct datagram_endpoint base;
	struct device *device;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_cq_ex *stamped_cq; /* the same CQ, or NULL */
	struct verbs_conn conn;
	struct ibv_mr *mr;
	uint32_t posted, completed; /* sends */
	struct ud_buffers buffers;
};

static int cannot(const struct ud_endpoint *ud, const char *what, struct error *err)
{
	if (machine_blame_memlock(what, sizeof ud->buffers, err))
		return -1;
	return fail(err, "device", NULL, "%s cannot %s: %m", ud->device->port.device, what);
}

static void try_stamped_cq(struct ud_endpoint *ud, struct ibv_context *context)
{
	struct ibv_device_attr_ex attr = { 0 };
	struct ibv_cq_init_attr_ex wanted = {
		.cqe = SENDS + RECEIVES,
		.channel = ud->channel,
		.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP,
	};

	if (ibv_query_device_ex(context, NULL, &attr) || !attr.hca_core_clock ||
	    !attr.completion_timestamp_mask)
		return;
	ud->stamped_cq = ibv_create_cq_ex(context, &wanted);
	if (!ud->stamped_cq)
		return;
	ud->cq = ibv_cq_ex_to_cq(ud->stamped_cq);
	ud->base.clock_khz = attr.hca_core_clock;
	ud->base.clock_mask = attr.completion_timestamp_mask;
}

static int open_cq(struct ud_endpoint *ud, struct ibv_context *context, struct error *err)
{
	ud->channel = cq_open_channel(context);
	if (!ud->channel)
		return cannot(ud, "raise completion events", err);
	ud->base.fd = ud->channel->fd;
	try_stamped_cq(ud, context);
	if (!ud->cq)
		ud->cq = ibv_create_cq(context, SENDS + RECEIVES, NULL, ud->channel, 0);
	if (!ud->cq)
		return cannot(ud, "make a CQ", err);
	return cq_arm(ud->cq, err);
}

static int open_qp(struct ud_endpoint *ud, struct ibv_pd *pd, struct error *err)
{
	struct ibv_qp_attr attr = qp_attributes(ud->device, ud->device->settings, 0);
	struct ibv_qp_init_attr_ex init = {
		.send_cq = ud->cq,
		.recv_cq = ud->cq,
		.cap = { .max_send_wr = SENDS,
			 .max_recv_wr = RECEIVES,
			 .max_send_sge = 1,
			 .max_recv_sge = 2 },
		.pd = pd,
	};

	attr.qkey = DATAGRAM_QKEY;
	errno = qp_create(&ud->conn, QP_UD, &init, false);
	for (enum ibv_qp_state state = IBV_QPS_INIT; !errno && state <= IBV_QPS_RTS; state++)
		errno = qp_move(&ud->conn, QP_UD, state, &attr);
	return errno ? cannot(ud, "make a UD QP", err) : 0;
}

static int post_receive(struct ud_endpoint *ud, uint64_t slot, struct error *err)
{
	struct ud_buffers *buffers = &ud->buffers;
	struct ibv_sge entries[] = {
		{ (uintptr_t)buffers->receives[slot], sizeof buffers->receives[slot], ud->mr->lkey },
		{ (uintptr_t)buffers->excess, sizeof buffers->excess, ud->mr->lkey },
	};
	struct ibv_recv_wr request = { .wr_id = slot, .sg_list = entries, .num_sge = ARRAY_SIZE(entries) };

	errno = qp_post_receives(ud->conn.qp, NULL, &request);
	return errno ? cannot(ud, "post a receive", err) : 0;
}

static int ud_open(struct device *device, struct datagram_endpoint **endpoint, struct error *err)
{
	const struct verbs_device *own = device->own;
	const struct port *port = &device->port;
	struct ud_endpoint *ud = calloc(1, sizeof *ud);

	if (!ud)
		return fail_memory(err);
	*endpoint = &ud->base;
	ud->device = device;
	ud->mr = mr_register(own->pd, &ud->buffers, sizeof ud->buffers, IBV_ACCESS_LOCAL_WRITE);
	if (!ud->mr)
		return cannot(ud, "register memory", err);
	if (open_cq(ud, own->context, err) || open_qp(ud, own->pd, err))
		return -1;
	for (unsigned slot = 0; slot < RECEIVES; slot++)
		if (post_receive(ud, slot, err))
			return -1;
	const struct ud_address address = { port->gid, htobe32(ud->conn.qp->qp_num), htobe16(port->lid),
					    port->needs_grh || port->gid_index };

	memcpy(ud->base.address.bytes, &address, offsetof(struct ud_address, needs_grh) + 1);
	return 0;
}

static bool is_multicast(const struct ud_address *address)
{
	const struct in6_addr *gid = &address->gid;

	if (be32toh(address->qpn) >= MULTICAST_QPN || be16toh(address->lid) >= FIRST_MULTICAST_LID)
		return true;
	return ip_is_v4(gid) ? IN_MULTICAST(be32toh(gid->s6_addr32[3])) : IN6_IS_ADDR_MULTICAST(gid);
}

static void *ud_add_peer(struct datagram_endpoint *endpoint, const struct datagram_address *address,
			 uint32_t flow_label)
{
	const struct ud_endpoint *ud = (struct ud_endpoint *)endpoint;
	const struct verbs_device *own = ud->device->own;
	struct device facing = *ud->device;
	struct ud_address far;

	memcpy(&far, address->bytes, sizeof far);
	if (is_multicast(&far))
		return NULL;
	facing.peer = (struct port){ .gid = far.gid, .lid = be16toh(far.lid), .needs_grh = far.needs_grh };
	struct ibv_ah_attr route = qp_attributes(&facing, facing.settings, 0).ah_attr;
	struct ud_peer *peer = malloc(sizeof *peer);

	if (!peer)
		return NULL;
	route.grh.flow_label = flow_label;
	*peer = (struct ud_peer){ ibv_create_ah(own->pd, &route), be32toh(far.qpn) };
	if (peer->ah)
		return peer;
	free(peer);
	return NULL;
}

static void ud_remove_peer(UNUSED struct datagram_endpoint *endpoint, void *peer)
{
	ibv_destroy_ah(((struct ud_peer *)peer)->ah);
	free(peer);
}

static void ud_send(struct datagram_endpoint *endpoint, void *peer, const void *data, size_t bytes,
		    uint64_t tag)
{
	struct ud_endpoint *ud = (struct ud_endpoint *)endpoint;
	const struct ud_peer *to = peer;
	uint32_t slot = ud->posted % SENDS;
	struct datagram_event *kept = &ud->buffers.sends[slot];
	struct ibv_send_wr *bad, request = {
		.wr_id = RECEIVES + slot,
		.sg_list = &(struct ibv_sge){ (uintptr_t)kept->data, bytes, ud->mr->lkey },
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.ud = { to->ah, to->qpn, DATAGRAM_QKEY },
	};

	if (ud->posted - ud->completed == SENDS)
		return;
	*kept = (struct datagram_event){ .sent = true, .tag = tag, .bytes = bytes };
	memcpy(kept->data, data, bytes);
	if (ibv_post_send(ud->conn.qp, &request, &bad) == 0)
		ud->posted++;
}

/* As ibv_poll_cq() for one completion. */
static int take_completion(struct ud_endpoint *ud, struct ibv_wc *wc, uint64_t *stamp)
{
	struct ibv_cq_ex *cq = ud->stamped_cq;

	if (!cq)
		return ibv_poll_cq(ud->cq, 1, wc);
	int status = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 });

	if (status)
		return status == ENOENT ? 0 : -1;
	*wc = (struct ibv_wc){ .wr_id = cq->wr_id, .status = cq->status };
	if (wc->status == IBV_WC_SUCCESS) {
		wc->byte_len = ibv_wc_read_byte_len(cq);
		*stamp = ibv_wc_read_completion_ts(cq);
	}
	ibv_end_poll(cq);
	return 1;
}

/* Leaves the CQ armed if it is empty. */
static int next_completion(struct ud_endpoint *ud, struct ibv_wc *wc, uint64_t *stamp, struct error *err)
{
	int count;

	while ((count = take_completion(ud, wc, stamp)) == 0) {
		int events = cq_take_event(ud->channel, err);

		if (events <= 0)
			return events;
		if (cq_arm(ud->cq, err))
			return -1;
	}
	if (count < 0)
		return fail(err, "device", NULL, "%s cannot poll its CQ", ud->device->port.device);
	if (wc->status != IBV_WC_SUCCESS)
		return fail(err, "device", NULL, "the UD QP of %s failed: %s", ud->device->port.device,
			    ibv_wc_status_str(wc->status));
	return 1;
}

static int ud_poll(struct datagram_endpoint *endpoint, struct datagram_event *event, struct error *err)
{
	struct ud_endpoint *ud = (struct ud_endpoint *)endpoint;
	uint64_t stamp = 0;
	struct ibv_wc wc;
	int count = next_completion(ud, &wc, &stamp, err);

	if (count <= 0)
		return count;
	*event = (struct datagram_event){ .stamp = stamp };
	if (wc.wr_id >= RECEIVES) {
		ud->completed++;
		if (ud->stamped_cq)
			*event = ud->buffers.sends[wc.wr_id - RECEIVES];
		event->stamp = stamp;
		return 1;
	}
	if (wc.byte_len > GRH_ROOM && wc.byte_len <= GRH_ROOM + DATAGRAM_BYTES) {
		event->bytes = wc.byte_len - GRH_ROOM;
		memcpy(event->data, ud->buffers.receives[wc.wr_id] + GRH_ROOM, event->bytes);
	}
	return post_receive(ud, wc.wr_id, err) ? -1 : 1;
}

static void ud_close(struct datagram_endpoint *endpoint)
{
	struct ud_endpoint *ud = (struct ud_endpoint *)endpoint;

	qp_destroy(&ud->conn);
	cq_close(ud->cq, ud->channel);
	mr_deregister(ud->mr);
	free(ud);
}

const struct datagram_ops verbs_datagrams = {
	ud_open, ud_add_peer, ud_remove_peer, ud_send, ud_poll, ud_close
};
