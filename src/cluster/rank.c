/* SPDX-License-Identifier: BSD-2-Clause */
/* A rank's part in each turn. */
#include "cluster/rank.h"

#include "cluster/handover.h"
#include "cluster/management.h"
#include "cluster/mpi.h"
#include "engine/node.h"
#include "host/machine.h"
#include "host/path.h"
#include "host/shm.h"
#include "result/result.h"
#include "util/json.h"

#include <stdlib.h>
#include <string.h>

/*
 * MPI has no descriptor to sleep on, so a rank sleeps: briefly while messages flow or links wait to
 * start together, and longer while they are measured.
 */
#define MIN_SLEEP_NS (100 * MICROSECOND)
#define GATE_SLEEP_NS MILLISECOND
#define MAX_SLEEP_NS (10 * MILLISECOND)

enum { PAUSES_PER_TIMEOUT = 4, IDLE_PER_SLEEP = 16 };

static struct inventory inventory; /* the thread that fills it may be abandoned */

static int take_inventory(void *subject, UNUSED struct error *err)
{
	const struct settings *settings = subject;

	inventory_take(&inventory, settings, !device_provider(settings->device));
	return 0;
}

/* A host whose driver hangs here shows no adapter, and is then found by its links. */
static json_t *describe_host(struct rank *r, const struct settings *settings)
{
	static struct inventory blank;

	if (supervise(&r->supervisor,
		      &(struct task){ "find_devices", (void *)settings, .work = take_inventory },
		      &(struct error){ 0 }) == 0)
		return host_info_to_json(&inventory);
	machine_identify(&blank);
	return host_info_to_json(&blank);
}

int rank_open(struct rank *r, const struct cluster_request *request, struct error *err)
{
	machine_raise_file_limit();
	if (supervisor_open(&r->supervisor, request->settings.timeout_ns, err) ||
	    spawner_open(&r->spawner, request, err))
		return -1;
	json_t *host_info = describe_host(r, &request->settings);

	object_add(host_info, "{si si so}", "protocol", RANK_PROTOCOL, "cpus", cpu_budget_here(),
		   "topology_addr", text_to_json(getenv("SLURM_TOPOLOGY_ADDR")));
	r->early = json_array();
	if (getenv(LAUNCHED_VARIABLE))
		mpi_keep_to(request->mpi_interface ?: management_of_rank().interface);
	mpi_open(&r->number, &r->count, request->settings.timeout_ns);
	if (r->number == 0 && handover_is_offered())
		object_add(host_info, "{sb}", "only_leads", true);
	mpi_send(0, "host_info", host_info);
	r->ran_ns = r->sent_ns = rdmm_monotonic_ns();
	return 0;
}

uint64_t rank_awake_ns(struct rank *r)
{
	uint64_t now_ns = rdmm_monotonic_ns(), gap_ns = now_ns - r->ran_ns;
	uint64_t harmless_ns = r->supervisor.timeout_ns / PAUSES_PER_TIMEOUT;

	if (gap_ns > harmless_ns) {
		r->paused_ns += gap_ns - harmless_ns;
		r->paused = true;
	}
	r->longest_gap_ns = MAX(r->longest_gap_ns, gap_ns);
	r->ran_ns = now_ns;
	return now_ns - r->paused_ns;
}

static void deliver(struct rank *r, json_t *envelope)
{
	json_int_t serial = integer_at(envelope, "serial");

	if (serial > r->serial)
		json_array_append(r->early, envelope);
	else if (serial == r->connecting.serial)
		rank_turn_deliver(&r->connecting, envelope);
	else if (serial == r->running.serial)
		rank_turn_deliver(&r->running, envelope);
}

static void connect_turn(struct rank *r, const json_t *message)
{
	json_auto_t *early = r->early;

	rank_turn_close(&r->connecting);
	spawner_trim(&r->spawner, (uint64_t)integer_at(message, "rails"));
	rank_turn_open(&r->connecting, &r->spawner, message, r->counters, rank_awake_ns(r));
	r->serial = r->connecting.serial;
	r->sent_ready = !r->connecting.count;
	r->early = json_array();
	for (size_t i = 0; i < json_array_size(early); i++)
		deliver(r, json_array_get(early, i));
}

static void start_turn(struct rank *r, const json_t *go)
{
	rank_turn_close(&r->running);
	r->running = r->connecting;
	r->connecting = (struct rank_turn){ 0 };
	r->start_ns = rdmm_monotonic_ns() + (uint64_t)integer_at(go, "in_ns");
	r->owes_counters = flag_at(go, "counters");
}

/* A link may be late only because this rank was, and then the turn is repeated. */
static void give_up(struct rank *r, json_int_t serial)
{
	struct rank_turn *turn = serial == r->running.serial ? &r->running : &r->connecting;

	if (serial == turn->serial && rank_turn_give_up(turn))
		r->paused |= r->longest_gap_ns > RANK_PATIENCE_NS / 2;
}

static void tell_coordinator(struct rank *r, const char *type, json_t *body)
{
	mpi_send(0, type, body);
	r->sent_ns = rdmm_monotonic_ns();
}

static void poll_turns(struct rank *r)
{
	uint64_t now_ns = rank_awake_ns(r), timeout_ns = r->supervisor.timeout_ns;

	if (r->running.ends && !r->running.started && r->ran_ns >= r->start_ns)
		rank_turn_start(&r->running);
	if (rank_turn_poll(&r->running, now_ns, timeout_ns))
		r->active_ns = r->ran_ns;
	if (rank_turn_poll(&r->connecting, now_ns, timeout_ns))
		r->active_ns = r->ran_ns;
	if (r->connecting.ends && !r->sent_ready && rank_turn_is_through(&r->connecting)) {
		tell_coordinator(r, "ready", json_pack("{sI}", "serial", r->connecting.serial));
		r->sent_ready = true;
	}
	if (r->running.started && rank_turn_is_through(&r->running)) {
		json_t *done = rank_turn_take_outcome(&r->running, r->owes_counters);

		if (r->paused)
			object_add(done, "{sb}", "paused", true);
		tell_coordinator(r, "done", done);
		r->paused = false;
		r->longest_gap_ns = 0;
		rank_turn_close(&r->running);
	}
}

static void sleep_briefly(struct rank *r)
{
	static struct pollfd fds[1 + MAX_LINK_PROCESSES * POLL_FDS_PER_END];
	bool awaits_go = r->connecting.count && r->sent_ready && !r->running.count;
	uint64_t idle_ns = rdmm_monotonic_ns() - r->active_ns;
	uint64_t ns = clamp(idle_ns / IDLE_PER_SLEEP, MIN_SLEEP_NS, awaits_go ? GATE_SLEEP_NS : MAX_SLEEP_NS);
	size_t count = 1;

	if (r->running.ends && !r->running.started)
		ns = MIN(ns, r->start_ns - MIN(r->start_ns, rdmm_monotonic_ns()));
	fds[0] = (struct pollfd){ r->sent_stop ? -1 : r->supervisor.signal_fd, POLLIN, 0 };
	count += rank_turn_wants(&r->running, fds + count);
	count += rank_turn_wants(&r->connecting, fds + count);
	ppoll(fds, count, &(struct timespec){ 0, (long)ns }, NULL);
	r->polled_ns = 0;
}

/* Returns whether it was the rank's own business. */
static bool take_message(struct rank *r, json_t *message)
{
	if (message_is(message, "relay"))
		deliver(r, message);
	else if (message_is(message, "turn"))
		connect_turn(r, message);
	else if (message_is(message, "go"))
		start_turn(r, message);
	else if (message_is(message, "give_up"))
		give_up(r, integer_at(message, "serial"));
	else
		return false;
	return true;
}

/* Rank 0 gets thousands of messages in a turn, so a rank looks at its own links only so often meanwhile. */
static void do_chores(struct rank *r)
{
	if (rdmm_monotonic_ns() - r->polled_ns < MIN_SLEEP_NS)
		return;
	if (!r->sent_stop && supervisor_poll(&r->supervisor, -1, 0, 0, &(struct error){ 0 }) < 0) {
		mpi_send(0, "stop", json_pack("{ss}", "signal", sigabbrev_np(r->supervisor.signal)));
		r->sent_stop = true;
	}
	poll_turns(r);
	if (rdmm_monotonic_ns() - r->sent_ns > r->supervisor.timeout_ns)
		tell_coordinator(r, "alive", NULL);
	r->polled_ns = rdmm_monotonic_ns();
}

json_t *rank_poll(struct rank *r, uint64_t until_ns, int *from)
{
	for (json_t *message;; sleep_briefly(r)) {
		do_chores(r);
		while ((message = mpi_receive(from))) {
			r->active_ns = rdmm_monotonic_ns();
			if (!take_message(r, message))
				return message;
			json_decref(message);
		}
		if (rank_awake_ns(r) >= until_ns)
			return NULL;
	}
}

void rank_close(struct rank *r)
{
	rank_turn_close(&r->running);
	rank_turn_close(&r->connecting);
	spawner_close(&r->spawner);
	shm_sweep(); /* after the link processes that were killed */
}
