/* SPDX-License-Identifier: BSD-2-Clause */
/* Tracks the program's contexts, QPs and extended CQs: makes their records and hooks them. */
#pragma once

#include "trace/records.h"

/* Hooks a context, unless it has been. With @is_new, any record at its address is of an earlier one. */
void context_track(struct ibv_context *context, bool is_new);

/* A provider of libfabric may make QPs in a thread of its own, and they are then known by their PD. */
void pd_track(struct ibv_pd *pd);

void qp_track(struct ibv_qp *qp, const struct ibv_qp_cap *cap, bool signals_all);
void qp_track_ex(struct ibv_qp *qp, const struct ibv_qp_init_attr_ex *init);
void cq_track(struct ibv_cq_ex *cq); /* takes NULL */

void qp_track_extended(struct ibv_qp_ex *qp);
void qp_untrack(struct entry_ref ref);

/* The function pointers of a QP and its context, before a call in which the provider may replace them. */
struct saved_ops {
	struct ibv_context_ops context;
	struct ibv_qp_ex qp;
};

void qp_save_ops(struct saved_ops *before, struct ibv_qp *qp);

/* After ibv_modify_qp(). @state is the new one, or IBV_QPS_UNKNOWN. */
void qp_modified(struct ibv_qp *qp, const struct saved_ops *before, enum ibv_qp_state state);
