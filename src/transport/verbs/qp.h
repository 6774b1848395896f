/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of a queue pair. Each call that can fail returns 0 or an errno value. */
#pragma once

#include "transport/verbs/device.h"
#include "transport/verbs/efa.h"

enum { UD_QKEY = 0x11111111, PSN_MASK = 0xffffff, RNR_RETRY_FOREVER = 7 };

struct verbs_conn {
	struct ibv_qp *qp;
	struct rdma_cm_id *id;	/* NULL without rdma_cm */
	struct srd_options srd; /* for qp_create() */
};

/* With @managed, rdma_cm moves it through its states. */
int qp_create(struct verbs_conn *conn, enum qp_type type, struct ibv_qp_init_attr_ex *attr, bool managed);
/* The receiving half of XRC. */
int qp_create_target(struct verbs_conn *conn, struct ibv_xrcd *xrcd);
/* Safe to repeat. */
int qp_destroy(struct verbs_conn *conn);

/* The attributes of the run's @index'th QP for every state, less those that the two ends exchange. */
struct ibv_qp_attr qp_attributes(const struct device *device, const struct settings *settings,
				 uint32_t index);
/*
 * Moves the QP to @state, with those of @attr that its type takes there. If it has an id, rdma_cm's
 * attributes first replace all in @attr but the ACK time-out.
 */
int qp_move(const struct verbs_conn *conn, enum qp_type type, enum ibv_qp_state state,
	    struct ibv_qp_attr *attr);
/* Its two halves, for a caller that times each. The first fills in @attr for the state that it has. */
int qp_ask_cm(const struct verbs_conn *conn, struct ibv_qp_attr *attr, int *mask);
int qp_modify(const struct verbs_conn *conn, struct ibv_qp_attr *attr, int mask);
/* rdma_cm leaves the timer at its longest, so each message that found no receive would stall for 655 ms. */
void qp_set_rnr_timer(struct ibv_qp *qp, const struct settings *settings);

/* Posts @chain, to @srq if there is one. A receive with no entries must point at an empty one. */
int qp_post_receives(struct ibv_qp *qp, struct ibv_srq *srq, struct ibv_recv_wr *chain);
