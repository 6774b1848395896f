/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages, heartbeats and failures between two ends. */
#include "control/session.h"

#include "host/map.h"
#include "host/process.h"
#include "host/rail_list.h"
#include "host/shm.h"
#include "transport/plugin.h"
#include "util/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HEARTBEATS_PER_TIMEOUT = 4, FAULTED_BYTES_PER_NS = 10 };

int session_peer_error(struct session *s, const json_t *message, struct error *err)
{
	struct error theirs;

	error_from_json(&theirs, json_object_get(message, "error"));
	/* A plan that passed the checks here fails them there only if the releases differ. */
	if (s->role.dials && error_is(&theirs, "usage") && strcmp(theirs.step, "hello") == 0)
		TEXT_COPY(theirs.remedy, "if the far end has an older release, upgrade rdmameter there");
	/* Neither its interruption nor its usage error is ours. */
	if (error_is(&theirs, "interrupted"))
		TEXT_COPY(theirs.code, "peer_stopped");
	else if (error_is(&theirs, "usage") || error_is(&theirs, "unsupported"))
		TEXT_COPY(theirs.code, "refused");
	s->peer_failed = true;
	if (error_held(err))
		return -1;
	error_set(err, theirs.code, theirs.remedy, "%s reports: %s", s->peer, theirs.message);
	err->end = session_peer_end(s);
	return error_in_step(err, theirs.step);
}

static void take_interval(struct session *s, const json_t *message)
{
	struct run_stats interval;

	stats_from_json(&interval, json_object_get(message, "tally"));
	if (s->interval && s->side && interval.seconds > 0)
		s->interval(s->tick_context, &interval);
	stats_clear(&interval);
}

/* It travels in a heartbeat, where a client that does not know it ignores it. */
void session_set_so_far(struct session *s, struct run_stats *stats)
{
	if (!stats->sent) {
		stats_clear(stats);
		return;
	}
	stats_clear(&s->so_far);
	s->so_far = *stats;
	s->so_far_news = true;
	*stats = (struct run_stats){ 0 };
	if (!s->role.dials)
		session_send(s, "alive", json_pack("{so}", "so_far", stats_to_json(&s->so_far)));
}

static void take_heartbeat(struct session *s, const json_t *message)
{
	struct run_stats so_far;

	if (!s->role.dials || !s->plan.settings.reverse || !json_object_get(message, "so_far"))
		return;
	stats_from_json(&so_far, json_object_get(message, "so_far"));
	session_set_so_far(s, &so_far);
}

/* Handles the messages that can come at any time; keeps the first other one. */
static int take_message(struct session *s, json_t *message, struct error *err)
{
	if (message_is(message, "error") && !s->holds_error)
		return session_peer_error(s, message, err);
	if (message_is(message, "stop")) {
		s->supervisor.stopping = s->told_stop = true;
	} else if (message_is(message, "interval")) {
		take_interval(s, message);
	} else if (message_is(message, "waiting")) {
		json_decref(s->waiting);
		s->waiting = json_incref(message);
	} else if (message_is(message, "alive")) {
		take_heartbeat(s, message);
	} else {
		s->pending = json_incref(message);
	}
	return 0;
}

static int read_messages(struct session *s, struct error *err)
{
	uint64_t timeout_ns = s->supervisor.timeout_ns;
	struct error why = { 0 };

	while (!s->pending) {
		json_auto_t *message = NULL;

		if (channel_receive(&s->channel, &message, &why) <= 0)
			break;
		if (take_message(s, message, err))
			return -1;
	}
	if (!s->pending && rdmm_monotonic_ns() - s->channel.heard_ns >= timeout_ns)
		error_set(&why, "peer_silent", "check that it is still running, or raise --timeout",
			  "has not answered for %s", show_typed(timeout_ns, UNIT_NS).text);
	if (!error_held(&why))
		return 0;
	if (!error_held(err))
		err->end = session_peer_end(s);
	return fail(err, why.code, why.remedy, "%s %s", s->peer, why.message);
}

static void send_due_messages(struct session *s)
{
	if (s->supervisor.stopping && !s->told_stop) {
		s->told_stop = true;
		session_send(s, "stop", NULL);
	}
	if (s->owes_armed && side_is_running(s->side)) {
		s->owes_armed = false;
		session_send(s, "armed", NULL);
	}
	if (rdmm_monotonic_ns() - s->channel.spoke_ns >= s->heartbeat_ns)
		session_send(s, "alive", NULL);
}

/* A thread that is inside a provider would go on taking memory for as long as an orderly end took. */
static _Noreturn void exit_for_memory(struct session *s)
{
	struct error err = { 0 };

	error_set(&err, "refused", "lower --queues, or raise --max-memory on the server",
		  "the test takes more memory than the server's --max-memory");
	error_in_step(&err, s->supervisor.step);
	channel_send_error(&s->channel, &err);
	fprintf(stderr, "rdmameter: stopped %s: %s\n", s->peer, err.message);
	_exit(EXIT_FAILURE);
}

/*
 * Only the process knows what a provider takes, and some take more as they run. The next check comes
 * before page faults could use up what is left.
 */
static int check_limits(struct session *s, struct wake *wake, struct error *err)
{
	uint64_t now_ns = rdmm_monotonic_ns();

	if (now_ns >= s->deadline_ns)
		return fail(err, "refused", "raise --max-time on the server",
			    "the test outlasted the server's --max-time");
	if (s->role.guarded && !s->role.dials && now_ns >= s->memory_check_ns) {
		uint64_t left = process_memory_left(), threads = MAX(s->plan.settings.threads, 1);

		if (!left)
			exit_for_memory(s);
		s->memory_check_ns = now_ns + MAX(left / threads / FAULTED_BYTES_PER_NS, MILLISECOND);
	}
	wake->at_ns = MIN(wake->at_ns, MIN(s->deadline_ns, s->memory_check_ns ?: UNSET));
	return 0;
}

static void renew_so_far(struct session *s)
{
	struct run_stats so_far;

	if (!s->so_far_stale)
		return;
	s->so_far_stale = false;
	s->so_far_progress = side_progress(s->side);
	side_collect_so_far(s->side, &so_far);
	session_set_so_far(s, &so_far);
}

static int poll_peer(void *driver, struct wake *wake, struct error *err)
{
	struct session *s = driver;

	if (!s->channel.limit) /* it is not open yet */
		return 0;
	renew_so_far(s);
	if (check_limits(s, wake, err) || read_messages(s, err))
		return -1;
	send_due_messages(s);
	channel_wants(&s->channel, wake->fds);
	/* While a message is held nothing more is read, and the peer, having spoken, is waiting for us. */
	if (s->pending)
		wake->fds[0].fd = -1;
	else
		wake->at_ns = MIN(wake->at_ns, s->channel.heard_ns + s->supervisor.timeout_ns);
	wake->at_ns = MIN(wake->at_ns, s->channel.spoke_ns + s->heartbeat_ns);
	if (s->tick) {
		uint64_t tick_ns = s->tick(s->tick_context);

		wake->at_ns = MIN(wake->at_ns, tick_ns);
	}
	return s->pending != NULL;
}

struct session *session_new(uint64_t timeout_ns, struct error *err)
{
	struct session *s = calloc(1, sizeof *s);

	if (!s) {
		(void)fail_memory(err);
		return NULL;
	}
	if (supervisor_open(&s->supervisor, timeout_ns, err)) {
		session_free(s);
		return NULL;
	}
	s->supervisor.poll_peer = poll_peer;
	s->supervisor.driver = s;
	s->deadline_ns = UNSET;
	s->so_far_every_ns = SO_FAR_SELDOM_NS;
	session_pace(s, timeout_ns);
	return s;
}

struct session *session_new_alone(const struct settings *settings, struct error *err)
{
	if (host_map_use_file(settings->host_topology, err))
		return NULL;
	struct session *s = session_new(settings->timeout_ns, err);

	if (s)
		s->plan.settings = *settings;
	return s;
}

void session_pace(struct session *s, uint64_t peer_timeout_ns)
{
	s->heartbeat_ns =
		clamp(peer_timeout_ns, MILLISECOND, s->supervisor.timeout_ns) / HEARTBEATS_PER_TIMEOUT;
}

json_t *session_receive(struct session *s, const char *type, const char *step, struct error *err)
{
	if (supervisor_wait(&s->supervisor, step, err))
		return NULL;
	json_decref(s->received);
	s->received = s->pending;
	s->pending = NULL;
	RDMM_LOG("peer", "got '%.20s'", type ?: "a request");
	if (message_is(s->received, "error")) {
		session_peer_error(s, s->received, err);
		return NULL;
	}
	if (!type || message_is(s->received, type))
		return s->received;
	error_set(err, "protocol", NULL, "%s sent '%.20s' where '%s' was due", s->peer,
		  text_at(s->received, "type"), type);
	error_in_step(err, step);
	return NULL;
}

json_t *session_exchange(struct session *s, const char *type, json_t *body, const char *step,
			 struct error *err)
{
	session_send(s, type, body);
	return session_receive(s, type, step, err);
}

json_t *session_exchange_opened(struct session *s, json_t *addresses, struct error *unsupported,
				struct error *err)
{
	json_t *ours = addresses ?: json_pack("{ss}", "unsupported", unsupported->message);
	json_t *theirs = session_exchange(s, "opened", ours, "open", err);

	if (*text_at(theirs, "unsupported"))
		error_set(unsupported, "unsupported", NULL, "at the far end, %s",
			  text_at(theirs, "unsupported"));
	return theirs;
}

int session_run(struct session *s, struct task task, struct error *err)
{
	return supervise(&s->supervisor, &task, err);
}

int session_open_node(struct session *s, struct error *err)
{
	s->holds_error = s->role.dials;
	int rc = node_open(&s->node, &s->supervisor, err);

	s->holds_error = false;
	return rc;
}

int session_side_step(struct session *s, enum side_step step, struct error *err)
{
	s->holds_error = s->role.dials && step == SIDE_OPEN;
	int rc = session_run(s, side_task(s->side, step), err);

	s->holds_error = false;
	return rc;
}

/* Listing the ports opens every adapter, which takes longer than a link of a cluster is measured. */
static int take_inventory(void *subject, UNUSED struct error *err)
{
	static struct inventory *kept;
	struct session *s = subject;

	if (kept && s->plan.settings.keeps_open) {
		s->ours = *kept;
		return 0;
	}
	inventory_take(&s->ours, &s->plan.settings, s->with_verbs);
	if (s->plan.settings.all_rails || plan_is_doctors(&s->plan))
		rail_list_read_boards(&s->ours);
	if (s->plan.settings.all_rails && s->node.reads_serials)
		rail_list_read_serials(&s->ours);
	if (s->plan.settings.keeps_open)
		kept = memcpy(memory_or_exit(malloc(sizeof *kept)), &s->ours, sizeof *kept);
	return 0;
}

int session_take_inventory(struct session *s, struct error *err)
{
	ofi_prepare(&s->plan);
	return session_run(s, (struct task){ "find_devices", s, .work = take_inventory }, err);
}

/* Ping can work where RDMA does not, and then the two ports' settings are what a person needs. */
void session_explain(struct session *s, struct error *err)
{
	static const char *const on_the_path[] = { "stalled", "completion",	   "connect", "post",
						   "lost",    "nothing_delivered", NULL };

	error_in_step(err, s->supervisor.step);
	if (!s->side || s->peer_failed || text_find(on_the_path, err->code) < 0)
		return;
	text_append(err->message, sizeof err->message, ", with %s", s->peer);
	struct rail *rail = s->supervisor.abandoned ? NULL : side_failed_rail(s->side);

	if (rail && rail->device.transport->explain)
		rail->device.transport->explain(&rail->device, err->message, sizeof err->message);
	if (rail && s->side->rail_count > 1)
		rail_name_in_error(rail, err);
}

void session_end(struct session *s, const struct error *err)
{
	bool peer_listens = !error_is(err, "peer_silent");

	if (error_held(err) && !s->peer_failed && s->channel.limit)
		channel_send_error(&s->channel, err);
	/* The peer learns the cause first, and only then sees our QPs go. */
	channel_close(&s->channel, peer_listens && error_held(err) ? HANG_UP_NS : 0);
	session_close_side(s);
	node_close(&s->node, &s->supervisor, &(struct error){ 0 });
	json_decref(s->pending);
	json_decref(s->waiting);
	json_decref(s->received);
	s->pending = s->waiting = s->received = NULL;
	stats_clear(&s->so_far);
	shm_sweep();
}

/* The figures are complete before this, so nothing that goes wrong here can change them. */
void session_close_side(struct session *s)
{
	if (!s->side || s->supervisor.abandoned)
		return;
	session_side_step(s, SIDE_CLOSE, &(struct error){ 0 });
	if (!s->supervisor.abandoned)
		side_free(s->side);
	s->side = NULL;
}

bool session_free(struct session *s)
{
	if (s->supervisor.abandoned)
		return false;
	supervisor_close(&s->supervisor);
	free(s);
	return true;
}
