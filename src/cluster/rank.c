/* SPDX-License-Identifier: BSD-2-Clause */
/* A rank's part in each turn. */
#include "cluster/rank.h"

#include "cluster/mpi.h"
#include "engine/node.h"
#include "host/machine.h"
#include "host/path.h"
#include "host/shm.h"
#include "result/matrix.h"
#include "util/text.h"

#include <string.h>

/*
 * MPI has no descriptor to sleep on, so a rank naps: briefly while messages flow or links wait to
 * start together, and longer while they are measured.
 */
#define SHORTEST_NAP_NS (100 * MICROSECOND)
#define GATE_NAP_NS (2 * MILLISECOND)
#define LONGEST_NAP_NS (10 * MILLISECOND)

enum { PAUSES_PER_TIMEOUT = 4, QUIET_PER_NAP = 4 };

struct census {
	const struct settings *settings;
	struct inventory inventory;
};

static int take_census(void *subject, struct error *err)
{
	struct census *census = subject;

	(void)err;
	inventory_take(&census->inventory, census->settings, !device_provider(census->settings->device));
	return 0;
}

/* A host whose driver hangs here shows no adapter, and is then found by its links. */
static json_t *describe_host(struct rank *r, const struct settings *settings)
{
	static struct census census, blank;

	census.settings = settings;
	if (supervise(&r->supervisor, &(struct task){ "find_devices", &census, .work = take_census },
		      &(struct error){ 0 }) == 0)
		return census_from_inventory(&census.inventory);
	machine_identify(&blank.inventory);
	return census_from_inventory(&blank.inventory);
}

int rank_open(struct rank *r, const struct cluster_request *request, struct error *err)
{
	machine_raise_file_limit();
	if (supervisor_open(&r->supervisor, request->settings.timeout_ns, err) ||
	    foreman_open(&r->foreman, request, err))
		return -1;
	json_t *census = describe_host(r, &request->settings);

	r->early = json_array();
	post_open(&r->number, &r->count, request->settings.timeout_ns);
	post_send(0, "census", census);
	r->ran_ns = r->spoke_ns = rdmm_monotonic_ns();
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
	r->ran_ns = now_ns;
	return now_ns - r->paused_ns;
}

static json_int_t integer_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static bool true_at(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static void relay(struct rank *r, const struct bout *bout, json_t *message)
{
	post_send(bout->peer, "relay",
		  json_pack("{sI sI so*}", "serial", r->serial, "id", bout->id, "message", message));
}

static void hang_up(struct rank *r, struct bout *bout)
{
	if (bout->line.limit)
		relay(r, bout, NULL);
	channel_close(&bout->line, 0);
}

/* Takes over @report. */
static void end_bout(struct rank *r, struct bout *bout, json_t *report)
{
	hang_up(r, bout);
	channel_close(&bout->report, 0);
	json_decref(bout->armed);
	bout->armed = NULL;
	bout->over = true;
	json_object_set_new(report, "id", json_integer(bout->id));
	if (bout->dials)
		json_array_append(r->readings, report);
	json_decref(report);
}

static void fail_bout(struct rank *r, struct bout *bout, const struct error *why)
{
	end_bout(r, bout,
		 json_pack("{sf s{so}}", "cell", CELL_FAILED, "details", "error", error_to_json(why)));
}

static void start_bout(struct rank *r, const json_t *turn, const json_t *order)
{
	struct bout *bout = &r->bouts[r->bout_count++];
	struct assignment job = { (unsigned)integer_at(turn, "flow"), true_at(order, "dials"),
				  true_at(turn, "sleeps"), true_at(order, "wants_ends"),
				  true_at(turn, "wants_rows") };
	struct error why = { 0 };
	int fds[WORKER_FDS];

	*bout = (struct bout){ integer_at(order, "id"), (int)integer_at(order, "peer"), job.dials,
			       .heard_ns = rank_awake_ns(r) };
	TEXT_COPY(job.rail.device, text_at(order, "device"));
	TEXT_COPY(job.rail.interface, text_at(turn, "interface"));
	TEXT_COPY(job.peer_device, text_at(order, "peer_device"));
	TEXT_COPY(job.peer_name, text_at(order, "peer_name"));
	TEXT_COPY(job.peer_address, text_at(order, "peer_address"));
	if (foreman_hire(&r->foreman, &job, fds, &why)) {
		relay(r, bout, NULL);
		fail_bout(r, bout, &why);
		return;
	}
	channel_open(&bout->line, fds[WORKER_LINE], fds[WORKER_LINE], MESSAGE_BYTES);
	channel_open(&bout->report, fds[WORKER_REPORT], fds[WORKER_REPORT], MESSAGE_BYTES);
}

static void deliver(struct rank *r, json_t *envelope)
{
	json_t *message = json_object_get(envelope, "message");

	if (integer_at(envelope, "serial") > r->serial)
		json_array_append(r->early, envelope);
	if (integer_at(envelope, "serial") != r->serial)
		return;
	for (struct bout *bout = r->bouts; bout < r->bouts + r->bout_count; bout++) {
		if (bout->id != integer_at(envelope, "id") || !bout->line.limit)
			continue;
		if (!message)
			channel_close(&bout->line, 0);
		else if (r->gated && bout->dials && message_is(message, "armed"))
			bout->armed = json_incref(message);
		else
			channel_send(&bout->line, text_at(message, "type"), json_incref(message));
	}
}

static void end_turn(struct rank *r)
{
	for (struct bout *bout = r->bouts; bout < r->bouts + r->bout_count; bout++)
		if (!bout->over)
			end_bout(r, bout, NULL);
	json_decref(r->readings);
	r->readings = NULL;
	r->bout_count = 0;
	r->gated = false;
}

static void start_turn(struct rank *r, const json_t *turn)
{
	json_t *early = r->early, *item;
	size_t i;

	end_turn(r);
	r->serial = integer_at(turn, "serial");
	r->gated = true_at(turn, "gated");
	r->said_ready = false;
	r->readings = json_array();
	r->early = json_array();
	json_array_foreach(json_object_get(turn, "bouts"), i, item)
		if (i < ARRAY_SIZE(r->bouts))
			start_bout(r, turn, item);
	json_array_foreach(early, i, item)
		deliver(r, item);
	json_decref(early);
}

static void open_gate(struct rank *r)
{
	r->gated = false;
	for (struct bout *bout = r->bouts; bout < r->bouts + r->bout_count; bout++) {
		if (bout->armed && bout->line.limit)
			channel_send(&bout->line, "armed", json_incref(bout->armed));
	}
}

/* A worker bounds its own waits and speaks while it works, so only a frozen one is silent for long. */
static void tend_bout(struct rank *r, struct bout *bout)
{
	uint64_t now_ns = rank_awake_ns(r);
	struct error why = { 0 };
	json_t *report = NULL, *message;
	/* The report comes last, so once it has been seen, the line holds all that was said. */
	int reported = channel_receive(&bout->report, &report, &(struct error){ 0 }), got = 0;

	while (bout->line.limit && (got = channel_receive(&bout->line, &message, &(struct error){ 0 })) > 0) {
		relay(r, bout, message);
		bout->heard_ns = now_ns;
		r->stirred_ns = r->ran_ns;
	}
	if (got < 0)
		hang_up(r, bout);
	if (reported < 0)
		error_set(&why, "peer_lost", "look in its kernel log",
			  "the process that drove the link crashed");
	else if (!reported && now_ns - bout->heard_ns > 2 * r->supervisor.timeout_ns + SECOND)
		error_set(&why, "peer_silent", "look in its kernel log",
			  "the process that drove the link froze");
	if (reported > 0)
		end_bout(r, bout, report);
	else if (error_held(&why))
		fail_bout(r, bout, &why);
}

static void tell_director(struct rank *r, const char *type, json_t *readings)
{
	post_send(0, type,
		  json_pack("{sI sO* sb}", "serial", r->serial, "readings", readings, "paused", r->paused));
	r->spoke_ns = rdmm_monotonic_ns();
}

static void tend_turn(struct rank *r)
{
	bool ready = true, done = true;

	for (struct bout *bout = r->bouts; bout < r->bouts + r->bout_count; bout++) {
		if (!bout->over)
			tend_bout(r, bout);
		ready &= bout->over || bout->armed || !bout->dials;
		done &= bout->over;
	}
	if (done) {
		tell_director(r, "done", r->readings);
		r->paused = false;
		foreman_dismiss(&r->foreman);
		end_turn(r);
		r->stirred_ns = rdmm_monotonic_ns();
	} else if (r->gated && ready && !r->said_ready) {
		tell_director(r, "ready", NULL);
		r->said_ready = true;
	}
}

static void nap(struct rank *r)
{
	struct pollfd fds[ARRAY_SIZE(r->bouts) * 4 + 1] = { { r->said_stop ? -1 : r->supervisor.signal_fd,
							      POLLIN, 0 } };
	uint64_t longest_ns = LONGEST_NAP_NS;
	size_t count = 1;

	for (const struct bout *bout = r->bouts; bout < r->bouts + r->bout_count; bout++) {
		for (int i = 0; i < WORKER_FDS; i++) {
			const struct channel *channel = i == WORKER_LINE ? &bout->line : &bout->report;

			channel_wants(channel, fds + count);
			count += channel->limit ? 2 : 0;
		}
		if (r->gated && bout->armed)
			longest_ns = GATE_NAP_NS;
	}
	uint64_t ns =
		clamp((rdmm_monotonic_ns() - r->stirred_ns) / QUIET_PER_NAP, SHORTEST_NAP_NS, longest_ns);

	ppoll(fds, count, &(struct timespec){ 0, (long)ns }, NULL);
}

/* Returns whether it was the rank's own business. */
static bool take_message(struct rank *r, json_t *message)
{
	if (message_is(message, "turn"))
		start_turn(r, message);
	else if (message_is(message, "relay"))
		deliver(r, message);
	else if (message_is(message, "go"))
		open_gate(r);
	else
		return false;
	return true;
}

json_t *rank_attend(struct rank *r, uint64_t until_ns, int *from)
{
	for (json_t *message;; nap(r)) {
		if (!r->said_stop && supervisor_poll(&r->supervisor, -1, 0, 0, &(struct error){ 0 }) < 0) {
			post_send(0, "stop", json_pack("{ss}", "signal", sigabbrev_np(r->supervisor.signal)));
			r->said_stop = true;
		}
		if (r->readings)
			tend_turn(r);
		if (rdmm_monotonic_ns() - r->spoke_ns > r->supervisor.timeout_ns)
			tell_director(r, "alive", NULL);
		while ((message = post_receive(from))) {
			r->stirred_ns = rdmm_monotonic_ns();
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
	end_turn(r);
	foreman_close(&r->foreman);
	shm_sweep(); /* after the workers that were killed */
}
