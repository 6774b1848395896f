/* SPDX-License-Identifier: BSD-2-Clause */
/* A round's connections through rdma_cm. All threads share one event channel, since there is one listener. */
#include "compat/cmtime/round.h"
#include "transport/connector.h"
#include "transport/verbs/cm.h"
#include "transport/verbs/cq.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

struct cm_connection {
	struct verbs_conn conn;
	pthread_mutex_t lock; /* an event can come before the call that caused it has returned */
	unsigned retries;
};

struct cm_state {
	struct cm cm;
	pthread_mutex_t lock; /* of the next two, which the first QP makes */
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	uint32_t most;
	struct cm_connection connections[];
};

/* One call's view of it. */
struct cm_caller {
	struct cm cm;
	struct cmtime_round *round;
	struct cm_state *state;
};

static struct cm_caller caller_of(struct cmtime_round *round, struct error *err)
{
	struct cm_state *state = round->own;
	struct cm_caller caller = { state->cm, round, state };

	caller.cm.err = err;
	return caller;
}

static struct verbs_conn *admit(struct cm *cm, UNUSED const struct rdma_cm_event *request)
{
	struct cm_caller *caller = container_of(cm, struct cm_caller, cm);
	uint32_t index = caller->round->admitted++;

	return index < caller->round->count ? &caller->state->connections[index].conn : NULL;
}

static int cm_driver_open(struct cmtime_round *round, uint32_t most, struct sockaddr_storage *address,
			  struct error *err)
{
	struct cm_state *state = round->own = calloc(1, sizeof *state + most * sizeof *state->connections);

	if (!state)
		return fail_memory(err);
	state->cm = (struct cm){ .err = err,
				 .from = round->from,
				 .dials = !round->args->listens,
				 .resolve_ms = (int)round->args->timeout_ms,
				 .admit = admit };
	state->most = most;
	if (cm_open(&state->cm))
		return cm_fail(&state->cm, "start");
	if (state->cm.dials)
		return 0;
	if (cm_listen(&state->cm, "listen"))
		return -1;
	*address = state->cm.listener->route.addr.src_storage;
	return 0;
}

static void cm_driver_close(struct cmtime_round *round)
{
	struct cm_state *state = round->own;

	if (!state)
		return;
	for (uint32_t i = 0; i < state->most; i++)
		if (state->connections[i].conn.id)
			cm_release(&state->cm, &state->connections[i].conn);
	cq_close(state->cq, NULL);
	if (state->pd)
		ibv_dealloc_pd(state->pd);
	cm_close(&state->cm);
	free(state);
}

static int open_device(struct cm_state *state, struct ibv_context *context)
{
	pthread_mutex_lock(&state->lock);
	if (!state->pd) {
		puts("\tAllocating verbs resources");
		state->pd = ibv_alloc_pd(context);
	}
	if (state->pd && !state->cq)
		state->cq = ibv_create_cq(context, 1, NULL, NULL, 0);
	int cause = state->cq ? 0 : verbs_errno(-1);

	pthread_mutex_unlock(&state->lock);
	return cause;
}

static int pretend(const struct cmtime_round *round)
{
	struct timespec delay = { (time_t)(round->qp_delay_ns / SECOND),
				  (long)(round->qp_delay_ns % SECOND) };

	if (round->qp_delay_ns)
		nanosleep(&delay, NULL);
	return 0;
}

static int check(const struct cm_caller *caller, int cause, const char *what)
{
	errno = cause;
	return cause ? cm_fail(&caller->cm, what) : 0;
}

static int create_qp(struct cm_caller *caller, uint32_t index)
{
	struct cm_state *state = caller->state;
	struct verbs_conn *conn = &state->connections[index].conn;

	if (check(caller, open_device(state, conn->id->verbs), "use the device"))
		return -1;
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = state->cq,
		.recv_cq = state->cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.pd = state->pd,
	};

	span_begin(caller->round, index, ROW_CREATE_QP);
	int cause = caller->round->has_qps ? qp_create(conn, QP_RC, &attr, false) : pretend(caller->round);

	span_end(caller->round, index, ROW_CREATE_QP);
	return check(caller, cause, "make a QP");
}

/* The row of the attributes comes just before @row. */
static int move_qp(struct cm_caller *caller, uint32_t index, enum ibv_qp_state state, enum cmtime_row row)
{
	const struct verbs_conn *conn = &caller->state->connections[index].conn;
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask;

	span_begin(caller->round, index, row - 1);
	int cause = qp_ask_cm(conn, &attr, &mask);

	span_end(caller->round, index, row - 1);
	span_begin(caller->round, index, row);
	if (!cause)
		cause = conn->qp ? qp_modify(conn, &attr, mask) : pretend(caller->round);
	span_end(caller->round, index, row);
	return check(caller, cause, "move a QP to its next state");
}

static int make_ready(struct cm_caller *caller, uint32_t index)
{
	return move_qp(caller, index, IBV_QPS_RTR, ROW_RTR) ? -1
							    : move_qp(caller, index, IBV_QPS_RTS, ROW_RTS);
}

static int connect_or_accept(struct cm_caller *caller, uint32_t index)
{
	const struct verbs_conn *conn = &caller->state->connections[index].conn;
	struct rdma_conn_param ours = { .responder_resources = 1,
					.initiator_depth = 1,
					.qp_num = conn->qp ? conn->qp->qp_num
							   : caller->round->args->base_qpn + index };

	return cm_connect(&caller->cm, conn, &ours)
		       ? cm_fail(&caller->cm, caller->cm.dials ? "connect" : "accept")
		       : 0;
}

/* Unless @awaited, the row ends with the call. */
static int call(struct cm_caller *caller, uint32_t index, enum step step, enum cmtime_row row, bool awaited)
{
	if (caller->cm.dials)
		caller->cm.to = *caller->round->listeners[index % caller->round->listener_count];
	span_begin(caller->round, index, row);
	if (cm_call(&caller->cm, &caller->state->connections[index].conn, step))
		return cm_fail(&caller->cm, step_names[step]);
	if (!awaited)
		span_end(caller->round, index, row);
	return 0;
}

/* Returns 1 if the step has ended, 0 if an event will end it, or -1. */
static int begin_step(struct cm_caller *caller, uint32_t index, enum cmtime_row row)
{
	static const enum step calls[ROW_COUNT] = {
		[ROW_BIND_ADDR] = STEP_BIND_ADDR,
		[ROW_DISCONNECT] = STEP_DISCONNECT,
		[ROW_DESTROY_ID] = STEP_DESTROY_ID,
	};
	struct cm_connection *connection = &caller->state->connections[index];
	int rc;

	connection->retries = 0;
	switch (row) {
	case ROW_RESOLVE_ADDR:
		return call(caller, index, STEP_RESOLVE_ADDR, row, true);
	case ROW_RESOLVE_ROUTE:
		return call(caller, index, STEP_RESOLVE_ROUTE, row, true);
	case ROW_CONNECT:
		span_begin(caller->round, index, row);
		return connect_or_accept(caller, index);
	case ROW_CREATE_ID:
		span_begin(caller->round, index, ROW_FULL_CONNECT);
		rc = call(caller, index, STEP_CREATE_ID, row, false);
		break;
	case ROW_CREATE_QP:
		rc = create_qp(caller, index);
		break;
	case ROW_INIT:
		rc = move_qp(caller, index, IBV_QPS_INIT, row);
		break;
	case ROW_DESTROY_QP:
		span_begin(caller->round, index, row);
		rc = check(caller, qp_destroy(&connection->conn), "destroy a QP");
		span_end(caller->round, index, row);
		break;
	default:
		rc = call(caller, index, calls[row], row, false);
	}
	return rc ? -1 : 1;
}

static int answer_request(struct cm_caller *caller, uint32_t index)
{
	round_on_event(caller->round);
	if (create_qp(caller, index) || move_qp(caller, index, IBV_QPS_INIT, ROW_INIT) ||
	    make_ready(caller, index))
		return -1;
	return connect_or_accept(caller, index);
}

static int take_response(struct cm_caller *caller, uint32_t index)
{
	if (make_ready(caller, index) || call(caller, index, STEP_ESTABLISH, ROW_ESTABLISH, false))
		return -1;
	span_end(caller->round, index, ROW_CONNECT);
	span_end(caller->round, index, ROW_FULL_CONNECT);
	return 1;
}

static int take_failure(struct cm_caller *caller, uint32_t index, const struct cm_event *event)
{
	bool of_address = event->raw.event == RDMA_CM_EVENT_ADDR_ERROR;
	bool resolving = of_address || event->raw.event == RDMA_CM_EVENT_ROUTE_ERROR;

	if (!resolving || caller->state->connections[index].retries++ >= caller->round->args->retries)
		return fail(caller->cm.err, "connections_failed",
			    resolving ? "check that the two addresses can ping each other"
				      : "give every process the same -c, and those of one host their own -q",
			    "connection %u failed with %s: %s", index, rdma_event_str(event->raw.event),
			    event->reason);
	return of_address ? call(caller, index, STEP_RESOLVE_ADDR, ROW_RESOLVE_ADDR, true)
			  : call(caller, index, STEP_RESOLVE_ROUTE, ROW_RESOLVE_ROUTE, true);
}

/* Returns as begin_step() does. */
static int take_event(struct cm_caller *caller, uint32_t index, const struct cm_event *event)
{
	if (event->reason)
		return take_failure(caller, index, event);
	switch (event->step) {
	case STEP_CREATE_ID:
		return answer_request(caller, index);
	case STEP_ESTABLISH:
		return caller->cm.dials ? take_response(caller, index) : 1;
	case STEP_DISCONNECT:
		if (caller->cm.dials)
			return 0;
		round_on_event(caller->round);
		return begin_step(caller, index, ROW_DISCONNECT);
	default:
		span_end(caller->round, index,
			 event->step == STEP_RESOLVE_ADDR ? ROW_RESOLVE_ADDR : ROW_RESOLVE_ROUTE);
		return 1;
	}
}

/* Takes @event or, without one, begins @step. */
static int advance(struct cm_caller *caller, uint32_t index, enum cmtime_row step,
		   const struct cm_event *event)
{
	pthread_mutex_t *lock = &caller->state->connections[index].lock;

	pthread_mutex_lock(lock);
	int ended = event ? take_event(caller, index, event) : begin_step(caller, index, step);

	pthread_mutex_unlock(lock);
	caller->round->finished += ended > 0;
	return MIN(ended, 0);
}

static int cm_driver_start(struct cmtime_round *round, uint32_t index, enum cmtime_row step,
			   struct error *err)
{
	struct cm_caller caller = caller_of(round, err);

	return advance(&caller, index, step, NULL);
}

static int cm_driver_poll(struct cmtime_round *round, int wait_ms, struct error *err)
{
	struct cm_caller caller = caller_of(round, err);
	struct cm_event event;
	int got = 0;

	poll(&(struct pollfd){ caller.cm.channel->fd, POLLIN, 0 }, 1, wait_ms);
	while (round->finished < round->count && (got = cm_get_event(&caller.cm, &event)) > 0)
		if (advance(&caller, (struct cm_connection *)event.conn - caller.state->connections,
			    ROW_COUNT, &event))
			return -1;
	return MIN(got, 0);
}

const struct round_driver cm_driver = { cm_driver_open, cm_driver_close, ~0U, cm_driver_start,
					cm_driver_poll };
