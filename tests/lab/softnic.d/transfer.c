/* SPDX-License-Identifier: BSD-2-Clause */
/* Carries out one request, with the checks of both adapters. */
#include "softnic.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { GRH_BYTES = 40, ATOMIC_BYTES = 8, UD_MTU = 4096, MAX_MESSAGE_BYTES = 1 << 30, PSN_MASK = 0xffffff };

static bool fetches(const struct request *request)
{
	return request->opcode == IBV_WR_RDMA_READ || request_is_atomic(request);
}

/* Returns room for a message, with a zeroed GRH before it. */
static uint8_t *staging(size_t bytes)
{
	static uint8_t *buffer;
	static size_t room;

	if (GRH_BYTES + bytes > room) {
		free(buffer);
		room = GRH_BYTES + bytes;
		buffer = calloc(room, 1);
		if (!buffer)
			die("no memory for a message of %zu bytes", bytes);
	}
	return buffer + GRH_BYTES;
}

static bool type_has_operation(const struct qp *qp, const struct request *request)
{
	if (qp->type == IBV_QPT_UD)
		return request_is_send(request);
	if (qp->type == IBV_QPT_UC)
		return !fetches(request);
	return true;
}

static uint64_t max_bytes(const struct qp *qp, const struct request *request)
{
	if (request->is_inline)
		return qp->max_inline;
	if (port_of(&qp->object)->is_efa && request_is_send(request))
		return port_of(&qp->object)->limits.max_msg_sz;
	return qp->type == IBV_QPT_UD ? UD_MTU : MAX_MESSAGE_BYTES;
}

static enum ibv_wc_status check_locally(const struct qp *qp, const struct request *request)
{
	const struct sg_list *local = &request->local;

	if (qp->state != IBV_QPS_RTS || !request->is_valid || !type_has_operation(qp, request))
		return IBV_WC_LOC_QP_OP_ERR;
	if (fetches(request) && (request->is_inline || (qp_is_rc(qp) && !qp->attr.max_rd_atomic)))
		return IBV_WC_LOC_QP_OP_ERR;
	if (local->bytes > max_bytes(qp, request))
		return IBV_WC_LOC_LEN_ERR;
	if (request_is_atomic(request) && (local->bytes != ATOMIC_BYTES || local->sges->addr % ATOMIC_BYTES))
		return IBV_WC_LOC_LEN_ERR;
	if (!mr_allows(qp, local, fetches(request) ? IBV_ACCESS_LOCAL_WRITE : 0))
		return IBV_WC_LOC_PROT_ERR;
	return IBV_WC_SUCCESS;
}

/* Returns the QP that takes the request's packets, or NULL if they are lost. */
static struct qp *find_responder(const struct qp *qp, const struct request *request)
{
	uint32_t index = (qp_is_connected(qp) ? qp->attr.dest_qp_num : request->dest_qpn) - FIRST_QPN;

	if (index >= MAX_QPS)
		return NULL;
	struct qp *responder = &fabric->qps[index];
	enum ibv_qp_type type = qp->type == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : qp->type;

	if (!responder->object.pid || kill(responder->object.pid, 0) || responder->type != type)
		return NULL;
	if (responder->state != IBV_QPS_RTR && responder->state != IBV_QPS_RTS)
		return NULL;
	if (!port_reaches(qp, qp_is_connected(qp) ? &qp->attr.dest : &request->dest, responder))
		return NULL;
	if (!qp_is_connected(qp))
		return request->qkey == responder->attr.qkey ? responder : NULL;
	if (qp->type == IBV_QPT_UC)
		return responder;
	/* The acknowledgement must find its way back. */
	if (responder->attr.dest_qp_num != qp_number(qp) ||
	    !port_reaches(responder, &responder->attr.dest, qp))
		return NULL;
	return (qp->attr.sq_psn ^ responder->attr.rq_psn) & PSN_MASK ? NULL : responder;
}

static uint32_t remote_access(const struct request *request)
{
	if (request_is_atomic(request))
		return IBV_ACCESS_REMOTE_ATOMIC;
	return request->opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
}

static enum ibv_wc_status check_remotely(const struct qp *qp, const struct qp *responder,
					 const struct request *request, const struct sg_list *remote)
{
	uint8_t mtu = qp->attr.path_mtu, their_mtu = responder->attr.path_mtu;

	if (mtu != their_mtu && request->local.bytes > 128U << MIN(mtu, their_mtu))
		return IBV_WC_REM_INV_REQ_ERR;
	if (qp_is_xrc(qp) && !responder->srq)
		return IBV_WC_REM_INV_REQ_ERR;
	if (request_is_send(request))
		return IBV_WC_SUCCESS;
	if (request_has_imm(request) && qp->is_unsolicited != responder->is_unsolicited)
		return IBV_WC_REM_OP_ERR;
	if (qp_is_rc(qp) && fetches(request) && !responder->attr.max_dest_rd_atomic)
		return IBV_WC_REM_INV_REQ_ERR;
	if (request_is_atomic(request) && request->remote_address % ATOMIC_BYTES)
		return IBV_WC_REM_INV_REQ_ERR;
	if (qp_is_connected(qp) && !(responder->attr.qp_access_flags & remote_access(request)))
		return IBV_WC_REM_ACCESS_ERR;
	return mr_allows(responder, remote, remote_access(request)) ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR;
}

static void spoil(const struct qp *qp, const struct request *request, uint8_t *data)
{
	if (qp->sq.done + 1 == port_of(&qp->object)->limits.flip_at && request->local.bytes)
		data[request->local.bytes / 2] ^= 0x10;
}

static enum ibv_wc_status fetch(const struct qp *qp, const struct qp *responder,
				const struct request *request, const struct sg_list *remote, uint8_t *data)
{
	if (!mr_gather(responder, remote, data))
		return IBV_WC_REM_OP_ERR;
	spoil(qp, request, data);
	if (request_is_atomic(request)) {
		uint64_t value;

		memcpy(&value, data, sizeof value);
		if (request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
			value += request->swap_add;
		else if (value == request->compare)
			value = request->swap_add;
		mr_scatter(responder, remote, (const uint8_t *)&value, 0, sizeof value);
	}
	return mr_scatter(qp, &request->local, data, 0, remote->bytes) ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR;
}

/* Programs watch the last byte, so it is placed on its own, unless that would tear a word. */
static bool place_write(const struct qp *responder, const struct sg_list *remote, const uint8_t *data)
{
	uint64_t bytes = remote->bytes;
	uint32_t lead_ms = port_of(&responder->object)->limits.last_byte_first;

	if (bytes <= sizeof(uint64_t))
		return mr_scatter(responder, remote, data, 0, bytes);
	if (!lead_ms)
		return mr_scatter(responder, remote, data, 0, bytes - 1) &&
		       mr_scatter(responder, remote, data, bytes - 1, bytes);
	bool placed = mr_scatter(responder, remote, data, bytes - 1, bytes);

	usleep(lead_ms * 1000);
	return placed && mr_scatter(responder, remote, data, 0, bytes - 1);
}

/* Fills in the receiver's @completion, and returns the sender's status. */
static enum ibv_wc_status place_send(const struct qp *responder, const struct receive *receive,
				     const uint8_t *data, struct completion *completion)
{
	if (responder->type == IBV_QPT_UD) {
		data -= GRH_BYTES;
		completion->bytes += GRH_BYTES;
	}
	if (completion->bytes > receive->local.bytes) {
		completion->status = IBV_WC_LOC_LEN_ERR;
		return IBV_WC_REM_INV_REQ_ERR;
	}
	if (completion->bytes && completion->bytes <= responder->scatter_bytes)
		completion->scattered = data;
	if (!mr_allows(responder, &receive->local, IBV_ACCESS_LOCAL_WRITE) ||
	    (!completion->scattered && !mr_scatter(responder, &receive->local, data, 0, completion->bytes))) {
		completion->status = IBV_WC_LOC_PROT_ERR;
		return IBV_WC_REM_OP_ERR;
	}
	return IBV_WC_SUCCESS;
}

static enum ibv_wc_status deliver(const struct qp *qp, struct qp *responder, const struct request *request,
				  const struct sg_list *remote, uint8_t *data)
{
	struct completion completion = { .is_receive = true, .request = request, .sender = qp };
	bool completes = request_is_send(request) || request_has_imm(request);
	enum ibv_wc_status status = IBV_WC_SUCCESS;
	struct receive receive = { 0 };

	if (request->is_inline)
		memcpy(data, request->inline_data, request->local.bytes);
	else if (!mr_gather(qp, &request->local, data))
		return IBV_WC_LOC_PROT_ERR;
	spoil(qp, request, data);
	completion.is_unsolicited = responder->is_unsolicited && !request_is_send(request);
	if (completes && !completion.is_unsolicited &&
	    !driver_of(&responder->object)->take_receive(responder, &receive))
		return IBV_WC_RNR_RETRY_EXC_ERR;
	completion.bytes = request->local.bytes;
	if (request_is_send(request))
		status = place_send(responder, &receive, data, &completion);
	else if (!place_write(responder, remote, data))
		return IBV_WC_REM_OP_ERR;
	if (completes) {
		completion.id = receive.id;
		nic_complete(responder, &completion);
	}
	return status;
}

static enum ibv_wc_status answer(const struct qp *qp, struct qp *responder, const struct request *request)
{
	struct sg_list remote = { .count = 0 };

	sg_list_add(&remote, request->remote_address, request->local.bytes, request->rkey);
	enum ibv_wc_status status = check_remotely(qp, responder, request, &remote);

	if (status && qp_is_rc(qp)) {
		responder->state = IBV_QPS_ERR;
		event_raise(&responder->object,
			    status == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
	}
	if (status)
		return status;
	uint8_t *data = staging(request->local.bytes);

	if (fetches(request))
		return fetch(qp, responder, request, &remote, data);
	return deliver(qp, responder, request, &remote, data);
}

/* An XRC QP has no receive queue, CQ or PD but those of the SRQ that a request names, if that is in its
 * domain. */
static void lend_srq(struct qp *responder, uint32_t number)
{
	const struct srq *srq = &fabric->srqs[number % MAX_SRQS];

	if (!srq->object.pid || srq->xrcd != responder->xrcd)
		srq = fabric->srqs;
	responder->srq = srq - fabric->srqs;
	responder->pd = srq->pd;
	responder->rq.cq = srq->cq;
	responder->user_index = srq->user_index;
}

static enum ibv_wc_status respond(const struct qp *qp, const struct request *request)
{
	struct qp *responder = find_responder(qp, request);

	if (!responder)
		return IBV_WC_RETRY_EXC_ERR;
	if (!qp_is_xrc(qp))
		return answer(qp, responder, request);
	lend_srq(responder, request->srq);
	enum ibv_wc_status status = answer(qp, responder, request);

	lend_srq(responder, 0);
	return status;
}

enum ibv_wc_status transfer(struct qp *qp, const struct request *request)
{
	enum ibv_wc_status status = check_locally(qp, request);

	if (status)
		return status;
	status = respond(qp, request);
	/* Nothing tells the sender of an unreliable message what became of it. */
	if ((qp->type == IBV_QPT_UC || qp->type == IBV_QPT_UD) && status != IBV_WC_LOC_PROT_ERR)
		return IBV_WC_SUCCESS;
	return status;
}
