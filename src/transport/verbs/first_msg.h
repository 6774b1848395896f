/* SPDX-License-Identifier: BSD-2-Clause */
/* What the two verbs connectors share: small queue pairs, and the message that proves each of them. */
#pragma once

#include "transport/connector.h"
#include "transport/verbs/verbs.h"

struct verbs_hub {
	struct hub base;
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

int proof_open(struct verbs_hub *hub, struct ibv_pd *pd);
void proof_close(struct verbs_hub *hub);

struct ibv_qp_init_attr proof_queue(const struct verbs_hub *hub);

/* Takes a step that is the same for both connectors: create_qp, first_message or destroy_qp. */
const char *proof_take(struct verbs_connection *connection, enum step step);

/* Posts the accepting end's receive, once its queue pair is in INIT. */
const char *proof_expect(struct verbs_connection *connection);

/* Passes on every completion that is waiting. */
int proof_reap(struct verbs_hub *hub);

/* Sleeps until there is a completion, which it passes on, or until @fd is readable (1). */
int proof_listen(struct verbs_hub *hub, int fd, int wait_ms);
