/* SPDX-License-Identifier: BSD-2-Clause */
/* The functions that libibverbs exports. */
#include "lib/keep_errno.h"
#include "trace/objects.h"
#include "trace/wrap.h"

#include <arpa/inet.h>
#include <stdio.h>

#define LIBRARY "libibverbs.so.1"
#define V(version) "IBVERBS_" #version

/* clang-format off */
TRACED(V(1.1), POINTER, struct ibv_device **, ibv_get_device_list, int *)
TRACED_VOID(V(1.1), ibv_free_device_list, struct ibv_device **)
TRACED(V(1.1), POINTER, const char *, ibv_get_device_name, struct ibv_device *)
TRACED(V(1.1), VALUE, __be64, ibv_get_device_guid, struct ibv_device *)
TRACED(V(1.9), VALUE, int, ibv_get_device_index, struct ibv_device *)
TRACED_BARE(V(1.1), STATUS, int, ibv_fork_init)
TRACED_BARE(V(1.13), VALUE, enum ibv_fork_status, ibv_is_fork_initialized)
TRACED_THEN(V(1.1), POINTER, struct ibv_context *, ibv_open_device, context_track(rc, true),
	struct ibv_device *)
TRACED_THEN(V(1.10), POINTER, struct ibv_context *, ibv_import_device, context_track(rc, true), int)
TRACED_DESTROY(V(1.1), ibv_close_device, struct ibv_context *, traced_contexts, ref_drop)
TRACED(V(1.1), EVENT, int, ibv_get_async_event, struct ibv_context *, struct ibv_async_event *)
TRACED_VOID(V(1.1), ibv_ack_async_event, struct ibv_async_event *)
TRACED(V(1.1), STATUS, int, ibv_query_device, struct ibv_context *, struct ibv_device_attr *)
TRACED(V(1.1), STATUS, int, ibv_query_port, struct ibv_context *, uint8_t, struct _compat_ibv_port_attr *)
TRACED(V(1.1), STATUS, int, ibv_query_gid, struct ibv_context *, uint8_t, int, union ibv_gid *)
TRACED(V(1.11), STATUS, int, _ibv_query_gid_ex, struct ibv_context *, uint32_t, uint32_t,
       struct ibv_gid_entry *, uint32_t, size_t)
TRACED(V(1.11), NUMBER, ssize_t, _ibv_query_gid_table, struct ibv_context *, struct ibv_gid_entry *, size_t,
       uint32_t, size_t)
TRACED(V(1.1), STATUS, int, ibv_query_pkey, struct ibv_context *, uint8_t, int, __be16 *)
TRACED(V(1.5), NUMBER, int, ibv_get_pkey_index, struct ibv_context *, uint8_t, __be16)

/* A context that a provider's own function opened is first seen here or in ibv_create_cq(). */
TRACED_THEN(V(1.1), POINTER, struct ibv_pd *, ibv_alloc_pd, pd_track(rc), struct ibv_context *)
TRACED(V(1.1), STATUS, int, ibv_dealloc_pd, struct ibv_pd *)
TRACED(V(1.10), POINTER, struct ibv_pd *, ibv_import_pd, struct ibv_context *, uint32_t)
TRACED_VOID(V(1.10), ibv_unimport_pd, struct ibv_pd *)

TRACED_BY_HAND(V(1.1), POINTER, struct ibv_mr *, ibv_reg_mr, struct ibv_pd *, void *, size_t, int)
TRACED_BY_HAND(V(1.7), POINTER, struct ibv_mr *, ibv_reg_mr_iova, struct ibv_pd *, void *, size_t, uint64_t, int)
TRACED_BY_HAND(V(1.8), POINTER, struct ibv_mr *, ibv_reg_mr_iova2, struct ibv_pd *, void *, size_t, uint64_t, unsigned)
TRACED(V(1.12), POINTER, struct ibv_mr *, ibv_reg_dmabuf_mr, struct ibv_pd *, uint64_t, size_t, uint64_t, int,
       int)
TRACED(V(1.1), STATUS, int, ibv_rereg_mr, struct ibv_mr *, int, struct ibv_pd *, void *, size_t, int)
TRACED(V(1.1), STATUS, int, ibv_dereg_mr, struct ibv_mr *)
TRACED(V(1.10), POINTER, struct ibv_mr *, ibv_import_mr, struct ibv_pd *, uint32_t)
TRACED_VOID(V(1.10), ibv_unimport_mr, struct ibv_mr *)
TRACED(V(1.13), POINTER, struct ibv_dm *, ibv_import_dm, struct ibv_context *, uint32_t)
TRACED_VOID(V(1.13), ibv_unimport_dm, struct ibv_dm *)

TRACED(V(1.0), POINTER, struct ibv_comp_channel *, ibv_create_comp_channel, struct ibv_context *)
TRACED(V(1.0), STATUS, int, ibv_destroy_comp_channel, struct ibv_comp_channel *)
TRACED_THEN(V(1.1), POINTER, struct ibv_cq *, ibv_create_cq, context_track(a, false), struct ibv_context *,
	int, void *, struct ibv_comp_channel *, int)
TRACED(V(1.1), STATUS, int, ibv_resize_cq, struct ibv_cq *, int)
TRACED_DESTROY(V(1.1), ibv_destroy_cq, struct ibv_cq *, traced_cqs, ref_drop)
EXPORT(V(1.1), ibv_get_cq_event, true);
TIMED_FUNCTION(wrap_ibv_get_cq_event, EVENT, int, ibv_get_cq_event,
	 (struct ibv_comp_channel *channel, struct ibv_cq **cq, void **user), (channel, cq, user))
EXPORT(V(1.1), ibv_ack_cq_events, true);
TIMED_VOID_FUNCTION(wrap_ibv_ack_cq_events, ibv_ack_cq_events, (struct ibv_cq *cq, unsigned count), (cq, count))

TRACED(V(1.1), POINTER, struct ibv_srq *, ibv_create_srq, struct ibv_pd *, struct ibv_srq_init_attr *)
TRACED(V(1.1), STATUS, int, ibv_modify_srq, struct ibv_srq *, struct ibv_srq_attr *, int)
TRACED(V(1.1), STATUS, int, ibv_query_srq, struct ibv_srq *, struct ibv_srq_attr *)
TRACED(V(1.1), STATUS, int, ibv_destroy_srq, struct ibv_srq *)

TRACED_THEN(V(1.1), POINTER, struct ibv_qp *, ibv_create_qp, qp_track(rc, &b->cap, b->sq_sig_all),
	struct ibv_pd *, struct ibv_qp_init_attr *)
TRACED_BY_HAND(V(1.6), OPTION, struct ibv_qp_ex *, ibv_qp_to_qp_ex, struct ibv_qp *)
TRACED_BY_HAND(V(1.1), STATUS, int, ibv_modify_qp, struct ibv_qp *, struct ibv_qp_attr *, int)
TRACED(V(1.1), STATUS, int, ibv_query_qp, struct ibv_qp *, struct ibv_qp_attr *, int, struct ibv_qp_init_attr *)
TRACED(V(1.14), VALUE, int, ibv_query_qp_data_in_order, struct ibv_qp *, enum ibv_wr_opcode, uint32_t)
TRACED(V(1.10), STATUS, int, ibv_set_ece, struct ibv_qp *, struct ibv_ece *)
TRACED(V(1.10), STATUS, int, ibv_query_ece, struct ibv_qp *, struct ibv_ece *)
TRACED_DESTROY(V(1.1), ibv_destroy_qp, struct ibv_qp *, traced_qps, qp_untrack)
TRACED(V(1.1), STATUS, int, ibv_attach_mcast, struct ibv_qp *, const union ibv_gid *, uint16_t)
TRACED(V(1.1), STATUS, int, ibv_detach_mcast, struct ibv_qp *, const union ibv_gid *, uint16_t)

TRACED(V(1.1), POINTER, struct ibv_ah *, ibv_create_ah, struct ibv_pd *, struct ibv_ah_attr *)
TRACED(V(1.1), STATUS, int, ibv_init_ah_from_wc, struct ibv_context *, uint8_t, struct ibv_wc *,
       struct ibv_grh *, struct ibv_ah_attr *)
TRACED(V(1.1), POINTER, struct ibv_ah *, ibv_create_ah_from_wc, struct ibv_pd *, struct ibv_wc *,
       struct ibv_grh *, uint8_t)
TRACED(V(1.1), STATUS, int, ibv_destroy_ah, struct ibv_ah *)
TRACED(V(1.1), STATUS, int, ibv_resolve_eth_l2_from_gid, struct ibv_context *, struct ibv_ah_attr *, uint8_t *,
       uint16_t *)

enum { REGION_BITS = 12 };
/* clang-format on */

/* Remembers recent registrations by a hash, to notice the same one being made again. */
static struct ibv_mr *registered(struct ibv_mr *mr, const struct ibv_pd *pd, const void *address,
				 size_t bytes)
{
	static uint64_t recent[1 << REGION_BITS];
	const uint64_t mix = 0x9e3779b97f4a7c15ULL;
	uint64_t hash = (((KEY(pd) * mix >> 7) + KEY(address)) * mix + bytes) * mix;
	struct trace_counts *counts = thread.counts;

	if (counts && !mr)
		counts->refused_registrations += errno == ENOMEM;
	if (counts && mr &&
	    __atomic_exchange_n(&recent[hash >> (64 - REGION_BITS)], hash, __ATOMIC_RELAXED) == hash) {
		counts->repeated_registrations++;
		counts->repeated_ticks += thread.last_call_ticks;
	}
	return mr;
}

struct ibv_mr *wrap_ibv_reg_mr(struct ibv_pd *pd, void *address, size_t bytes, int access)
{
	return registered(timed_ibv_reg_mr(pd, address, bytes, access), pd, address, bytes);
}

struct ibv_mr *wrap_ibv_reg_mr_iova(struct ibv_pd *pd, void *address, size_t bytes, uint64_t iova, int access)
{
	return registered(timed_ibv_reg_mr_iova(pd, address, bytes, iova, access), pd, address, bytes);
}

/* The header sends a program's ibv_reg_mr() here, with its address as @iova, unless @access is a constant. */
struct ibv_mr *wrap_ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t bytes, uint64_t iova,
				     unsigned access)
{
	__auto_type real = REAL(ibv_reg_mr_iova2);

	if (!real || iova != KEY(address))
		return registered(timed_ibv_reg_mr_iova2(pd, address, bytes, iova, access), pd, address,
				  bytes);
	struct call_timer timer = call_enter(&symbol_ibv_reg_mr.timed);
	struct ibv_mr *mr = real(pd, address, bytes, iova, access);

	call_leave(&timer, OUTCOME_POINTER(mr), errno);
	return registered(mr, pd, address, bytes);
}

/* A QP that a provider's own function made is asked for its depths, in a call that is not counted. */
static void track_if_unknown(struct ibv_qp *qp)
{
	if (!qp || !tracer_start() || registry_find(&traced_qps, KEY(qp)))
		return;
	__auto_type real = REAL(ibv_query_qp);
	struct ibv_qp_init_attr init = { 0 };
	KEEP_ERRNO;

	if (real && real(qp, &(struct ibv_qp_attr){ 0 }, IBV_QP_CAP, &init))
		init = (struct ibv_qp_init_attr){ 0 };
	qp_track(qp, &init.cap, init.sq_sig_all);
}

struct ibv_qp_ex *wrap_ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	struct ibv_qp_ex *extended = timed_ibv_qp_to_qp_ex(qp);

	if (extended) {
		track_if_unknown(qp);
		qp_track_extended(extended);
	}
	return extended;
}

/* Asks the device, in calls that are not counted. */
static struct port_address own_address(struct ibv_context *context, struct port_address known,
				       const struct ibv_ah_attr *path)
{
	if (known.port != path->port_num) {
		struct ibv_port_attr port = { 0 };

		REAL(ibv_query_port)(context, path->port_num, (struct _compat_ibv_port_attr *)&port);
		known = (struct port_address){ path->port_num, port.lid, -1 };
	}
	if (path->is_global && known.gid_index != path->grh.sgid_index &&
	    REAL(ibv_query_gid)(context, path->port_num, path->grh.sgid_index, &known.gid) == 0)
		known.gid_index = path->grh.sgid_index;
	return known;
}

static void show_gid(char text[ADDRESS_BYTES], const union ibv_gid *gid)
{
	if (IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)gid))
		inet_ntop(AF_INET, gid->raw + 12, text, ADDRESS_BYTES);
	else
		inet_ntop(AF_INET6, gid->raw, text, ADDRESS_BYTES);
}

/* Both ends of a connection must write an address alike, so a LID comes first wherever there is one. */
static void record_path(struct ibv_qp *qp, struct qp_stats *stats, const struct ibv_ah_attr *path)
{
	struct traced_context *context = context_of(qp->context);
	struct trace_counts *counts = thread.counts;
	KEEP_ERRNO;

	tracer_lock();
	struct port_address own = context->address;

	tracer_unlock();
	thread.counts = NULL;
	own = own_address(qp->context, own, path);
	thread.counts = counts;
	HOLD_TRACER_LOCK;
	context->address = own;
	if (path->dlid && (own.lid || !path->is_global)) {
		snprintf(stats->address, ADDRESS_BYTES, "LID %u", own.lid | path->src_path_bits);
		snprintf(stats->peer, ADDRESS_BYTES, "LID %u", path->dlid);
	} else if (path->is_global) {
		if (own.gid_index == path->grh.sgid_index)
			show_gid(stats->address, &own.gid);
		show_gid(stats->peer, &path->grh.dgid);
	}
}

static void record_peer(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	const struct traced_qp *tqp = registry_find(&traced_qps, KEY(qp));

	if (tqp && (mask & IBV_QP_PORT))
		tqp->stats->port = attr->port_num;
	if (tqp && (mask & IBV_QP_DEST_QPN))
		tqp->stats->peer_qp_num = attr->dest_qp_num;
	if (tqp && (mask & IBV_QP_AV))
		record_path(qp, tqp->stats, &attr->ah_attr);
}

int wrap_ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct saved_ops before;

	track_if_unknown(qp);
	qp_save_ops(&before, qp);
	int rc = timed_ibv_modify_qp(qp, attr, mask);

	qp_modified(qp, &before, !rc && (mask & IBV_QP_STATE) ? attr->qp_state : IBV_QPS_UNKNOWN);
	if (!rc)
		record_peer(qp, attr, mask);
	return rc;
}
