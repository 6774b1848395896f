/* SPDX-License-Identifier: BSD-2-Clause */
/* The functions that librdmacm exports, and the time from each step's call to its event. */
#include "trace/registry.h"
#include "trace/wrap.h"

#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <string.h>

#define LIBRARY "librdmacm.so.1"
#define V(version) "RDMACM_" #version

enum traced_step { RESOLVE_ADDR, RESOLVE_ROUTE, CONNECT, ACCEPT, DISCONNECT, JOIN, STEPS };

static struct timed_call steps[STEPS] = {
	{ "resolve_addr" }, { "resolve_route" }, { "connect" },
	{ "accept" },	    { "disconnect" },	 { "join_multicast" },
};

#define EITHER_END (1 << CONNECT | 1 << ACCEPT)

/* The steps that each event ends. */
static const struct step_event {
	unsigned steps;
	bool failed;
	const char *name;
} step_events[] = {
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

struct traced_cm_id {
	struct registry_entry entry;
	bool synchronous; /* its calls wait for their events, which we may then not see */
	uint64_t began_ticks[STEPS];
};

static struct object_registry cm_ids;

/* Needs tracer_lock(). */
static struct traced_cm_id *cm_id_new(const struct rdma_cm_id *id)
{
	struct traced_cm_id *record = registry_add(&cm_ids, KEY(id), sizeof *record);

	if (record) {
		record->synchronous = false;
		memset(record->began_ticks, 0, sizeof record->began_ticks);
	}
	return record;
}

static void set_synchronous(const struct rdma_cm_id *id, bool is_new, bool synchronous)
{
	HOLD_TRACER_LOCK;
	struct traced_cm_id *record = is_new ? NULL : registry_find(&cm_ids, KEY(id));

	if (record || (record = cm_id_new(id)))
		record->synchronous = synchronous;
}

struct step_attempt {
	const struct rdma_cm_id *id;
	enum traced_step step;
	uint64_t began_ticks; /* 0 if an earlier call for this step is still waiting */
	bool synchronous;
};

/* Before the call, since another thread may have the event before that returns. */
static struct step_attempt step_begin(const struct rdma_cm_id *id, enum traced_step step)
{
	struct step_attempt attempt = { id, step };

	if (!tracer_start())
		return attempt;
	thread_counts(); /* a thread's first call takes it a while */
	HOLD_TRACER_LOCK;
	struct traced_cm_id *record = registry_find(&cm_ids, KEY(id)) ?: cm_id_new(id);

	if (record && !record->began_ticks[step]) {
		attempt.began_ticks = record->began_ticks[step] = now_ticks();
		attempt.synchronous = record->synchronous;
	}
	return attempt;
}

/* When @step began, or 0 if it is not under way. With @only, it must be the attempt that began then. */
static uint64_t step_take(const struct rdma_cm_id *id, enum traced_step step, uint64_t only)
{
	HOLD_TRACER_LOCK;
	struct traced_cm_id *record = registry_find(&cm_ids, KEY(id));
	uint64_t began =
		record && (!only || record->began_ticks[step] == only) ? record->began_ticks[step] : 0;

	if (began)
		record->began_ticks[step] = 0;
	return began;
}

static int step_called(struct step_attempt attempt, int rc)
{
	bool over = attempt.began_ticks && (rc || attempt.synchronous);

	if (over && step_take(attempt.id, attempt.step, attempt.began_ticks) && attempt.synchronous)
		step_record(&steps[attempt.step], attempt.began_ticks, rc, rc ? "failed" : "done");
	return rc;
}

static void end_steps(const struct rdma_cm_event *event)
{
	if ((size_t)event->event >= ARRAY_SIZE(step_events))
		return;
	const struct step_event *ending = &step_events[event->event];

	for (enum traced_step step = 0; step < STEPS; step++) {
		uint64_t began = ending->steps & 1U << step ? step_take(event->id, step, 0) : 0;

		if (began)
			step_record(&steps[step], began, ending->failed, ending->name);
	}
}

/* A function that begins @step on its first argument. */
#define TRACED_STEP(version, step, name, ...)                                                                \
	TRACED_BY_HAND(version, STATUS, int, name, __VA_ARGS__)                                              \
	int wrap_##name(PARAMETERS(__VA_ARGS__))                                                             \
	{                                                                                                    \
		struct step_attempt attempt = step_begin(a, step);                                           \
		return step_called(attempt, timed_##name ARGUMENTS(__VA_ARGS__));                            \
	}

/* clang-format off */
TRACED_BARE(V(1.0), POINTER, struct rdma_event_channel *, rdma_create_event_channel)
TRACED_VOID(V(1.0), rdma_destroy_event_channel, struct rdma_event_channel *)
TRACED(V(1.0), POINTER, struct ibv_context **, rdma_get_devices, int *)
TRACED_VOID(V(1.0), rdma_free_devices, struct ibv_context **)
TRACED(V(1.0), STATUS, int, rdma_getaddrinfo, const char *, const char *, const struct rdma_addrinfo *,
       struct rdma_addrinfo **)
TRACED_VOID(V(1.0), rdma_freeaddrinfo, struct rdma_addrinfo *)

TRACED_THEN(V(1.0), STATUS, int, rdma_create_id, set_synchronous(*b, true, !a), struct rdma_event_channel *,
	struct rdma_cm_id **, void *, enum rdma_port_space)
TRACED_THEN(V(1.0), STATUS, int, rdma_create_ep, set_synchronous(*a, true, true), struct rdma_cm_id **,
	struct rdma_addrinfo *, struct ibv_pd *, struct ibv_qp_init_attr *)
TRACED_THEN(V(1.0), STATUS, int, rdma_get_request, set_synchronous(*b, true, true), struct rdma_cm_id *,
	struct rdma_cm_id **)
TRACED_THEN(V(1.0), STATUS, int, rdma_migrate_id, set_synchronous(a, false, !b), struct rdma_cm_id *,
	struct rdma_event_channel *)
TRACED_BY_HAND(V(1.0), STATUS, int, rdma_destroy_id, struct rdma_cm_id *)
EXPORT(V(1.0), rdma_destroy_ep, false);
static TIMED_VOID_FUNCTION(timed_rdma_destroy_ep, rdma_destroy_ep, (struct rdma_cm_id *id), (id))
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

TRACED_STEP(V(1.0), RESOLVE_ADDR, rdma_resolve_addr, struct rdma_cm_id *, struct sockaddr *,
	struct sockaddr *, int)
TRACED_STEP(V(1.0), RESOLVE_ROUTE, rdma_resolve_route, struct rdma_cm_id *, int)
TRACED_STEP(V(1.0), CONNECT, rdma_connect, struct rdma_cm_id *, struct rdma_conn_param *)
TRACED_STEP(V(1.0), ACCEPT, rdma_accept, struct rdma_cm_id *, struct rdma_conn_param *)
TRACED_STEP(V(1.0), DISCONNECT, rdma_disconnect, struct rdma_cm_id *)
TRACED_STEP(V(1.0), JOIN, rdma_join_multicast, struct rdma_cm_id *, struct sockaddr *, void *)
TRACED_STEP(V(1.1), JOIN, rdma_join_multicast_ex, struct rdma_cm_id *, struct rdma_cm_join_mc_attr_ex *,
	void *)
TRACED(V(1.0), STATUS, int, rdma_leave_multicast, struct rdma_cm_id *, struct sockaddr *)
TRACED(V(1.2), STATUS, int, rdma_establish, struct rdma_cm_id *)
TRACED(V(1.0), STATUS, int, rdma_reject, struct rdma_cm_id *, const void *, uint8_t)
TRACED(V(1.3), STATUS, int, rdma_reject_ece, struct rdma_cm_id *, const void *, uint8_t)
TRACED(V(1.3), STATUS, int, rdma_set_local_ece, struct rdma_cm_id *, struct ibv_ece *)
TRACED(V(1.3), STATUS, int, rdma_get_remote_ece, struct rdma_cm_id *, struct ibv_ece *)
TRACED(V(1.0), STATUS, int, rdma_notify, struct rdma_cm_id *, enum ibv_event_type)
TRACED_THEN(V(1.0), EVENT, int, rdma_get_cm_event, end_steps(*b), struct rdma_event_channel *,
	struct rdma_cm_event **)
TRACED(V(1.0), STATUS, int, rdma_ack_cm_event, struct rdma_cm_event *)

int wrap_rdma_destroy_id(struct rdma_cm_id *id)
/* clang-format on */
{
	ref_drop(registry_ref(&cm_ids, KEY(id)));
	return timed_rdma_destroy_id(id);
}

void wrap_rdma_destroy_ep(struct rdma_cm_id *id)
{
	ref_drop(registry_ref(&cm_ids, KEY(id)));
	timed_rdma_destroy_ep(id);
}
