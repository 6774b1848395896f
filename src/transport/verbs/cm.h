/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The rdma_cm driver. A step begins with a call, and some end with an event. cm_dial() and cm_next() go
 * through the steps; a caller that times them uses cm_call() and cm_get_event() instead.
 */
#pragma once

#include "config/connect.h"
#include "transport/verbs/qp.h"

enum { CM_RESOLVE_MS = 2000 };

#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

struct cm_event {
	struct verbs_conn *conn;
	enum step step;		  /* that has ended; a request ends STEP_CREATE_ID */
	const char *reason;	  /* NULL, or a stable word for why the connection has failed */
	struct rdma_cm_event raw; /* without its private data */
};

/* One thread's connections. Its user fills in all but the channel and the listener. */
struct cm {
	struct error *err;
	const struct port *port;	  /* that every connection must use; NULL if any will do */
	struct sockaddr_storage from, to; /* a family of 0 is no address */
	bool dials, datagrams;
	bool both_families; /* a listener on every IPv6 address takes IPv4 as well */
	bool sets_ack_timeout;
	uint8_t ack_timeout, tos;
	int resolve_ms;

	/* The connection that a request is for, or NULL to refuse it. */
	struct verbs_conn *(*admit)(struct cm *cm, const struct rdma_cm_event *request);
	/* For cm_next(): makes the QP of @event's connection, and says what to connect or accept with. */
	int (*open_qp)(struct cm *cm, const struct cm_event *event, struct rdma_conn_param *param);

	struct rdma_event_channel *channel; /* readable when there is an event */
	struct rdma_cm_id *listener;
};

/* These three return 0, or -1 with errno set. */
int cm_open(struct cm *cm);
/* For any step of rdma_cm's own but STEP_CONNECT. */
int cm_call(const struct cm *cm, struct verbs_conn *conn, enum step step);
int cm_connect(const struct cm *cm, const struct verbs_conn *conn, struct rdma_conn_param *param);

/* Fails into cm->err, for errno. The rest fail into it too. */
int cm_fail(const struct cm *cm, const char *what);

/* Listens on cm->from, or fails with @code. */
int cm_listen(struct cm *cm, const char *code);

/* Safe to repeat. */
int cm_destroy_id(struct rdma_cm_id **id);

/* Returns 1, 0 if there is no event, or -1. */
int cm_get_event(struct cm *cm, struct cm_event *event);

int cm_dial(const struct cm *cm, struct verbs_conn *conn);

/*
 * Moves all connections on, until one is established (STEP_ESTABLISH), has failed or is disconnected.
 * Returns as cm_get_event() does.
 */
int cm_next(struct cm *cm, struct cm_event *event);

/* Frees the QP and the id, if @conn has them, without waiting for the peer. */
void cm_release(const struct cm *cm, struct verbs_conn *conn);

/* Safe on one that is half open. */
void cm_close(struct cm *cm);
