/* SPDX-License-Identifier: BSD-2-Clause */
/* A rank's part in each turn. */
#include "cluster/rank.h"

#include "cluster/mpi.h"
#include "engine/node.h"
#include "host/machine.h"
#include "host/path.h"
#include "host/shm.h"
#include "result/fields.h"
#include "result/matrix.h"
#include "util/json.h"

#include <string.h>

/*
 * MPI has no descriptor to sleep on, so a rank sleeps: briefly while messages flow or links wait to
 * start together, and longer while they are measured.
 */
#define MIN_SLEEP_NS (100 * MICROSECOND)
#define GATE_SLEEP_NS (2 * MILLISECOND)
#define MAX_SLEEP_NS (10 * MILLISECOND)

enum { PAUSES_PER_TIMEOUT = 4, IDLE_PER_SLEEP = 4 };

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

	r->early = json_array();
	mpi_open(&r->number, &r->count, request->settings.timeout_ns);
	mpi_send(0, "census", host_info);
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
	r->ran_ns = now_ns;
	return now_ns - r->paused_ns;
}

static void relay(struct rank *r, const struct link_end *link, json_t *message)
{
	mpi_send(link->peer, "relay",
		 json_pack("{sI sI so*}", "serial", r->serial, "id", link->id, "message", message));
}

static void hang_up(struct rank *r, struct link_end *link)
{
	if (link->control.limit)
		relay(r, link, NULL);
	channel_close(&link->control, 0);
}

/* Takes over @report. */
static void end_link(struct rank *r, struct link_end *link, json_t *report)
{
	hang_up(r, link);
	channel_close(&link->report, 0);
	json_decref(link->armed);
	link->armed = NULL;
	link->over = true;
	json_object_set_new(report, "id", json_integer(link->id));
	if (link->dials)
		json_array_append(r->readings, report);
	json_decref(report);
}

static void fail_link(struct rank *r, struct link_end *link, const struct error *why)
{
	end_link(r, link,
		 json_pack("{sf s{so}}", "cell", CELL_FAILED, "details", "error", error_to_json(why)));
}

/* A job is made of its turn's keys and its own. */
static const struct field job_fields[] = {
	FIELD(struct link_job, flow),
	FIELD(struct link_job, sleeps),
	FIELD(struct link_job, wants_rows),
	FIELD_AS("interface", struct link_job, rail.interface),
	FIELD_AS("device", struct link_job, rail.device),
	FIELD(struct link_job, dials),
	FIELD(struct link_job, wants_ends),
	FIELD(struct link_job, peer_device),
	FIELD(struct link_job, peer_name),
	FIELD(struct link_job, peer_address),
	{ 0 },
};

static void start_link(struct rank *r, json_t *turn, json_t *item)
{
	struct link_end *link = &r->links[r->link_count++];
	struct link_job job = { 0 };
	struct error why = { 0 };
	int fds[LINK_FDS];

	json_object_update(turn, item);
	fields_from_json(&job, job_fields, turn);
	*link = (struct link_end){ integer_at(item, "id"), (int)integer_at(item, "peer"), job.dials,
				   .heard_ns = rank_awake_ns(r) };
	if (spawner_start(&r->spawner, &job, fds, &why)) {
		relay(r, link, NULL);
		fail_link(r, link, &why);
		return;
	}
	channel_open(&link->control, fds[LINK_CONTROL], fds[LINK_CONTROL], MESSAGE_BYTES);
	channel_open(&link->report, fds[LINK_REPORT], fds[LINK_REPORT], MESSAGE_BYTES);
}

static void deliver(struct rank *r, json_t *envelope)
{
	json_t *message = json_object_get(envelope, "message");

	if (integer_at(envelope, "serial") > r->serial)
		json_array_append(r->early, envelope);
	if (integer_at(envelope, "serial") != r->serial)
		return;
	for (struct link_end *link = r->links; link < r->links + r->link_count; link++) {
		if (link->id != integer_at(envelope, "id") || !link->control.limit)
			continue;
		if (!message)
			channel_close(&link->control, 0);
		else if (r->gated && link->dials && message_is(message, "armed"))
			link->armed = json_incref(message);
		else
			channel_send(&link->control, text_at(message, "type"), json_incref(message));
	}
}

static void end_turn(struct rank *r)
{
	for (struct link_end *link = r->links; link < r->links + r->link_count; link++)
		if (!link->over)
			end_link(r, link, NULL);
	json_decref(r->readings);
	r->readings = NULL;
	r->link_count = 0;
	r->gated = false;
}

static void start_turn(struct rank *r, json_t *turn)
{
	json_auto_t *early = r->early;
	json_t *item;
	size_t i;

	end_turn(r);
	r->serial = integer_at(turn, "serial");
	r->gated = flag_at(turn, "gated");
	r->sent_ready = false;
	r->readings = json_array();
	r->early = json_array();
	json_array_foreach(json_object_get(turn, "bouts"), i, item)
		if (i < ARRAY_SIZE(r->links))
			start_link(r, turn, item);
	json_array_foreach(early, i, item)
		deliver(r, item);
}

static void open_gate(struct rank *r)
{
	r->gated = false;
	for (struct link_end *link = r->links; link < r->links + r->link_count; link++) {
		if (link->armed && link->control.limit)
			channel_send(&link->control, "armed", json_incref(link->armed));
	}
}

/* A link process bounds its own waits and speaks while it works, so only a frozen one is silent for long. */
static void poll_link(struct rank *r, struct link_end *link)
{
	uint64_t now_ns = rank_awake_ns(r);
	struct error why = { 0 };
	json_t *report = NULL, *message;
	/* The report comes last, so once it has been seen, the control channel holds all that was said. */
	int reported = channel_receive(&link->report, &report, &(struct error){ 0 }), got = 0;

	while (link->control.limit &&
	       (got = channel_receive(&link->control, &message, &(struct error){ 0 })) > 0) {
		relay(r, link, message);
		link->heard_ns = now_ns;
		r->active_ns = r->ran_ns;
	}
	if (got < 0)
		hang_up(r, link);
	if (reported < 0)
		error_set(&why, "peer_lost", "look in its kernel log",
			  "the process that drove the link crashed");
	else if (!reported && now_ns - link->heard_ns > 2 * r->supervisor.timeout_ns + SECOND)
		error_set(&why, "peer_silent", "look in its kernel log",
			  "the process that drove the link froze");
	if (reported > 0)
		end_link(r, link, report);
	else if (error_held(&why))
		fail_link(r, link, &why);
}

static void tell_coordinator(struct rank *r, const char *type, json_t *readings)
{
	mpi_send(0, type,
		 json_pack("{sI sO* sb}", "serial", r->serial, "readings", readings, "paused", r->paused));
	r->sent_ns = rdmm_monotonic_ns();
}

static void poll_turn(struct rank *r)
{
	bool ready = true, done = true;

	for (struct link_end *link = r->links; link < r->links + r->link_count; link++) {
		if (!link->over)
			poll_link(r, link);
		ready &= link->over || link->armed || !link->dials;
		done &= link->over;
	}
	if (done) {
		tell_coordinator(r, "done", r->readings);
		r->paused = false;
		spawner_kill_all(&r->spawner);
		end_turn(r);
		r->active_ns = rdmm_monotonic_ns();
	} else if (r->gated && ready && !r->sent_ready) {
		tell_coordinator(r, "ready", NULL);
		r->sent_ready = true;
	}
}

static size_t add_poll_fds(const struct channel *channel, struct pollfd fds[2])
{
	channel_wants(channel, fds);
	return channel->limit ? 2 : 0;
}

static void sleep_briefly(struct rank *r)
{
	struct pollfd fds[ARRAY_SIZE(r->links) * 4 + 1] = { { r->sent_stop ? -1 : r->supervisor.signal_fd,
							      POLLIN, 0 } };
	uint64_t longest_ns = MAX_SLEEP_NS;
	size_t count = 1;

	for (const struct link_end *link = r->links; link < r->links + r->link_count; link++) {
		count += add_poll_fds(&link->control, fds + count);
		count += add_poll_fds(&link->report, fds + count);
		if (r->gated && link->armed)
			longest_ns = GATE_SLEEP_NS;
	}
	uint64_t ns = clamp((rdmm_monotonic_ns() - r->active_ns) / IDLE_PER_SLEEP, MIN_SLEEP_NS, longest_ns);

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

json_t *rank_poll(struct rank *r, uint64_t until_ns, int *from)
{
	for (json_t *message;; sleep_briefly(r)) {
		if (!r->sent_stop && supervisor_poll(&r->supervisor, -1, 0, 0, &(struct error){ 0 }) < 0) {
			mpi_send(0, "stop", json_pack("{ss}", "signal", sigabbrev_np(r->supervisor.signal)));
			r->sent_stop = true;
		}
		if (r->readings)
			poll_turn(r);
		if (rdmm_monotonic_ns() - r->sent_ns > r->supervisor.timeout_ns)
			tell_coordinator(r, "alive", NULL);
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
	end_turn(r);
	spawner_close(&r->spawner);
	shm_sweep(); /* after the link processes that were killed */
}
