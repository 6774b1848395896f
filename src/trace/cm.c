/* SPDX-License-Identifier: BSD-2-Clause */
/* The functions that librdmacm exports, and the time from each step's call to its event. */
#include "trace/registry.h"
#include "trace/wrap.h"

#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <string.h>

#define LIBRARY "librdmacm.so.1"
#define V(version) "RDMACM_" #version

/* clang-format off */
TRACED_BARE(V(1.0), POINTER, struct rdma_event_channel *, rdma_create_event_channel)
TRACED_VOID(V(1.0), rdma_destroy_event_channel, struct rdma_event_channel *)
TRACED(V(1.0), POINTER, struct ibv_context **, rdma_get_devices, int *)
TRACED_VOID(V(1.0), rdma_free_devices, struct ibv_context **)
TRACED(V(1.0), STATUS, int, rdma_getaddrinfo, const char *, const char *, const struct rdma_addrinfo *,
       struct rdma_addrinfo **)
TRACED_VOID(V(1.0), rdma_freeaddrinfo, struct rdma_addrinfo *)

WATCHED(V(1.0), STATUS, int, rdma_create_id, struct rdma_event_channel *, struct rdma_cm_id **, void *,
	enum rdma_port_space)
WATCHED(V(1.0), STATUS, int, rdma_create_ep, struct rdma_cm_id **, struct rdma_addrinfo *, struct ibv_pd *,
	struct ibv_qp_init_attr *)
WATCHED(V(1.0), STATUS, int, rdma_get_request, struct rdma_cm_id *, struct rdma_cm_id **)
WATCHED(V(1.0), STATUS, int, rdma_migrate_id, struct rdma_cm_id *, struct rdma_event_channel *)
WATCHED(V(1.0), STATUS, int, rdma_destroy_id, struct rdma_cm_id *)
EXPORT(V(1.0), rdma_destroy_ep, false);
static VOID_COUNTER_(timed_rdma_destroy_ep, rdma_destroy_ep, (struct rdma_cm_id *id), (id))
TRACED(V(1.0), STATUS, int, rdma_set_option, struct rdma_cm_id *, int, int, void *, size_t)
TRACED(V(1.0), STATUS, int, rdma_bind_addr, struct rdma_cm_id *, struct sockaddr *)
TRACED(V(1.0), STATUS, int, rdma_listen, struct rdma_cm_id *, int)

TRACED(V(1.0), STATUS, int, rdma_create_qp, struct rdma_cm_id *, struct ibv_pd *, struct ibv_qp_init_attr *)
TRACED(V(1.0), STATUS, int, rdma_create_qp_ex, struct rdma_cm_id *, struct ibv_qp_init_attr_ex *)
TRACED_VOID(V(1.0), rdma_destroy_qp, struct rdma_cm_id *)
TRACED(V(1.2), STATUS, int, rdma_init_qp_attr, struct rdma_cm_id *, struct ibv_qp_attr *, int *)
TRACED(V(1.0), STATUS, int, rdma_create_srq, struct rdma_cm_id *, struct ibv_pd *, struct ibv_srq_init_attr *)
TRACED(V(1.0), STATUS, int, rdma_create_srq_ex, struct rdma_cm_id *, struct ibv_srq_init_attr_ex *)
TRACED_VOID(V(1.0), rdma_destroy_srq, struct rdma_cm_id *)

WATCHED(V(1.0), STATUS, int, rdma_resolve_addr, struct rdma_cm_id *, struct sockaddr *, struct sockaddr *, int)
WATCHED(V(1.0), STATUS, int, rdma_resolve_route, struct rdma_cm_id *, int)
WATCHED(V(1.0), STATUS, int, rdma_connect, struct rdma_cm_id *, struct rdma_conn_param *)
WATCHED(V(1.0), STATUS, int, rdma_accept, struct rdma_cm_id *, struct rdma_conn_param *)
WATCHED(V(1.0), STATUS, int, rdma_disconnect, struct rdma_cm_id *)
WATCHED(V(1.0), STATUS, int, rdma_join_multicast, struct rdma_cm_id *, struct sockaddr *, void *)
WATCHED(V(1.1), STATUS, int, rdma_join_multicast_ex, struct rdma_cm_id *, struct rdma_cm_join_mc_attr_ex *,
	void *)
TRACED(V(1.0), STATUS, int, rdma_leave_multicast, struct rdma_cm_id *, struct sockaddr *)
TRACED(V(1.2), STATUS, int, rdma_establish, struct rdma_cm_id *)
TRACED(V(1.0), STATUS, int, rdma_reject, struct rdma_cm_id *, const void *, uint8_t)
TRACED(V(1.3), STATUS, int, rdma_reject_ece, struct rdma_cm_id *, const void *, uint8_t)
TRACED(V(1.3), STATUS, int, rdma_set_local_ece, struct rdma_cm_id *, struct ibv_ece *)
TRACED(V(1.3), STATUS, int, rdma_get_remote_ece, struct rdma_cm_id *, struct ibv_ece *)
TRACED(V(1.0), STATUS, int, rdma_notify, struct rdma_cm_id *, enum ibv_event_type)
WATCHED(V(1.0), EVENT, int, rdma_get_cm_event, struct rdma_event_channel *, struct rdma_cm_event **)
TRACED(V(1.0), STATUS, int, rdma_ack_cm_event, struct rdma_cm_event *)

enum step { RESOLVE_ADDR, RESOLVE_ROUTE, CONNECT, ACCEPT, DISCONNECT, JOIN, STEPS };
/* clang-format on */

static struct timed steps[STEPS] = {
	{ "resolve_addr" }, { "resolve_route" }, { "connect" },
	{ "accept" },	    { "disconnect" },	 { "join_multicast" },
};

#define EITHER_END (1 << CONNECT | 1 << ACCEPT)

/* The steps that each event ends. */
static const struct ending {
	unsigned steps;
	bool failed;
	const char *name;
} endings[] = {
	[RDMA_CM_EVENT_ADDR_RESOLVED] = { 1 << RESOLVE_ADDR, false, "ADDR_RESOLVED" },
	[RDMA_CM_EVENT_ADDR_ERROR] = { 1 << RESOLVE_ADDR, true, "ADDR_ERROR" },
	[RDMA_CM_EVENT_ROUTE_RESOLVED] = { 1 << RESOLVE_ROUTE, false, "ROUTE_RESOLVED" },
	[RDMA_CM_EVENT_ROUTE_ERROR] = { 1 << RESOLVE_ROUTE, true, "ROUTE_ERROR" },
	[RDMA_CM_EVENT_CONNECT_RESPONSE] = { 1 << CONNECT, false, "CONNECT_RESPONSE" },
	[RDMA_CM_EVENT_CONNECT_ERROR] = { EITHER_END, true, "CONNECT_ERROR" },
	[RDMA_CM_EVENT_UNREACHABLE] = { EITHER_END, true, "UNREACHABLE" },
	[RDMA_CM_EVENT_REJECTED] = { EITHER_END, true, "REJECTED" },
	[RDMA_CM_EVENT_ESTABLISHED] = { EITHER_END, false, "ESTABLISHED" },
	[RDMA_CM_EVENT_DISCONNECTED] = { 1 << DISCONNECT, false, "DISCONNECTED" },
	[RDMA_CM_EVENT_MULTICAST_JOIN] = { 1 << JOIN, false, "MULTICAST_JOIN" },
	[RDMA_CM_EVENT_MULTICAST_ERROR] = { 1 << JOIN, true, "MULTICAST_ERROR" },
};

struct identifier {
	struct entry entry;
	bool synchronous; /* its calls wait for their events, which we may then not see */
	uint64_t began_ticks[STEPS];
};

static struct registry identifiers;

/* Needs tracer_lock(). */
static struct identifier *identifier_new(const struct rdma_cm_id *id)
{
	struct identifier *record = registry_add(&identifiers, KEY(id), sizeof *record);

	if (record) {
		record->synchronous = false;
		memset(record->began_ticks, 0, sizeof record->began_ticks);
	}
	return record;
}

static void set_waiting(const struct rdma_cm_id *id, bool is_new, bool synchronous)
{
	tracer_lock();
	struct identifier *record = is_new ? NULL : registry_find(&identifiers, KEY(id));

	if (record || (record = identifier_new(id)))
		record->synchronous = synchronous;
	tracer_unlock();
}

struct attempt {
	const struct rdma_cm_id *id;
	enum step step;
	uint64_t began_ticks; /* 0 if an earlier call for this step is still waiting */
	bool synchronous;
};

/* Before the call, since another thread may have the event before that returns. */
static struct attempt step_begin(const struct rdma_cm_id *id, enum step step)
{
	struct attempt attempt = { id, step };

	if (!tracer_start())
		return attempt;
	thread_counts(); /* a thread's first call takes it a while */
	tracer_lock();
	struct identifier *record = registry_find(&identifiers, KEY(id)) ?: identifier_new(id);

	if (record && !record->began_ticks[step]) {
		attempt.began_ticks = record->began_ticks[step] = now_ticks();
		attempt.synchronous = record->synchronous;
	}
	tracer_unlock();
	return attempt;
}

/* When @step began, or 0 if it is not under way. With @only, it must be the attempt that began then. */
static uint64_t step_take(const struct rdma_cm_id *id, enum step step, uint64_t only)
{
	tracer_lock();
	struct identifier *record = registry_find(&identifiers, KEY(id));
	uint64_t began =
		record && (!only || record->began_ticks[step] == only) ? record->began_ticks[step] : 0;

	if (began)
		record->began_ticks[step] = 0;
	tracer_unlock();
	return began;
}

static int step_called(struct attempt attempt, int rc)
{
	bool over = attempt.began_ticks && (rc || attempt.synchronous);

	if (over && step_take(attempt.id, attempt.step, attempt.began_ticks) && attempt.synchronous)
		step_record(&steps[attempt.step], attempt.began_ticks, rc, rc ? "failed" : "done");
	return rc;
}

int wrap_rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	int rc = timed_rdma_get_cm_event(channel, event);

	if (rc || (size_t)(*event)->event >= ARRAY_SIZE(endings))
		return rc;
	const struct ending *ending = &endings[(*event)->event];

	for (enum step step = 0; step < STEPS; step++) {
		uint64_t began = ending->steps & 1U << step ? step_take((*event)->id, step, 0) : 0;

		if (began)
			step_record(&steps[step], began, ending->failed, ending->name);
	}
	return rc;
}

int wrap_rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *user,
			enum rdma_port_space space)
{
	int rc = timed_rdma_create_id(channel, id, user, space);

	if (!rc)
		set_waiting(*id, true, !channel);
	return rc;
}

int wrap_rdma_create_ep(struct rdma_cm_id **id, struct rdma_addrinfo *address, struct ibv_pd *pd,
			struct ibv_qp_init_attr *init)
{
	int rc = timed_rdma_create_ep(id, address, pd, init);

	if (!rc)
		set_waiting(*id, true, true);
	return rc;
}

int wrap_rdma_get_request(struct rdma_cm_id *listener, struct rdma_cm_id **id)
{
	int rc = timed_rdma_get_request(listener, id);

	if (!rc)
		set_waiting(*id, true, true);
	return rc;
}

int wrap_rdma_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel)
{
	int rc = timed_rdma_migrate_id(id, channel);

	if (!rc)
		set_waiting(id, false, !channel);
	return rc;
}

int wrap_rdma_destroy_id(struct rdma_cm_id *id)
{
	claim_drop(registry_claim(&identifiers, KEY(id)));
	return timed_rdma_destroy_id(id);
}

void wrap_rdma_destroy_ep(struct rdma_cm_id *id)
{
	claim_drop(registry_claim(&identifiers, KEY(id)));
	timed_rdma_destroy_ep(id);
}

int wrap_rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *from, struct sockaddr *to, int timeout_ms)
{
	struct attempt attempt = step_begin(id, RESOLVE_ADDR);

	return step_called(attempt, timed_rdma_resolve_addr(id, from, to, timeout_ms));
}

int wrap_rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
	struct attempt attempt = step_begin(id, RESOLVE_ROUTE);

	return step_called(attempt, timed_rdma_resolve_route(id, timeout_ms));
}

int wrap_rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *parameters)
{
	struct attempt attempt = step_begin(id, CONNECT);

	return step_called(attempt, timed_rdma_connect(id, parameters));
}

int wrap_rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *parameters)
{
	struct attempt attempt = step_begin(id, ACCEPT);

	return step_called(attempt, timed_rdma_accept(id, parameters));
}

int wrap_rdma_disconnect(struct rdma_cm_id *id)
{
	struct attempt attempt = step_begin(id, DISCONNECT);

	return step_called(attempt, timed_rdma_disconnect(id));
}

int wrap_rdma_join_multicast(struct rdma_cm_id *id, struct sockaddr *group, void *user)
{
	struct attempt attempt = step_begin(id, JOIN);

	return step_called(attempt, timed_rdma_join_multicast(id, group, user));
}

int wrap_rdma_join_multicast_ex(struct rdma_cm_id *id, struct rdma_cm_join_mc_attr_ex *attr, void *user)
{
	struct attempt attempt = step_begin(id, JOIN);

	return step_called(attempt, timed_rdma_join_multicast_ex(id, attr, user));
}
