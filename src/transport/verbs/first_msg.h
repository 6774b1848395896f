/* SPDX-License-Identifier: BSD-2-Clause */
/* What the two verbs connectors share: small queue pairs, and the message that proves each of them. */
#pragma once

#include "transport/connector.h"
#include "transport/verbs/verbs.h"

struct verbs_ctx {
	struct conn_ctx base;
	struct ibv_cq *cq;		  /* NULL if no message is to cross */
	struct ibv_comp_channel *channel; /* NULL if the device has no events, so that waits spin */
	struct ibv_pd *pd;		  /* borrowed */
};

struct verbs_connection {
	struct connection base;
	struct ibv_qp *qp;
	struct rdma_cm_id *id;
	bool established; /* as far as rdma_cm has said */
};

static inline struct verbs_connection *verbs_connection(struct connection *connection)
{
	return (struct verbs_connection *)connection;
}

/* The reason for what a call returned, be that an errno value or -1. */
const char *verbs_reason(int status);

int first_msg_open(struct verbs_ctx *ctx, struct ibv_pd *pd);
void first_msg_close(struct verbs_ctx *ctx);

struct ibv_qp_init_attr first_msg_queue(const struct verbs_ctx *ctx);

/* Takes a step that is the same for both connectors: create_qp, first_message or destroy_qp. */
const char *first_msg_take(struct verbs_connection *connection, enum step step);

/* Posts the accepting end's receive, once its queue pair is in INIT. */
const char *first_msg_expect(struct verbs_connection *connection);

/* Passes on every completion that is waiting. */
int first_msg_reap(struct verbs_ctx *ctx);

/* Sleeps until there is a completion, which it passes on, or until @fd is readable (1). */
int first_msg_listen(struct verbs_ctx *ctx, int fd, int wait_ms);
