/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Probes a path in four legs, each a short stream of sends on a new QP. They are datagrams where
 * the device has them: those need no acknowledgement, so each direction is seen alone. The far end
 * sends only after its handshake has been echoed, and the handshake itself is its small packet if not.
 *
 * After each step the ends swap a "probe" message, so that they stay in step whatever failed.
 */
#include "measure/path_check.h"

#include "util/json.h"

enum {
	PACKETS = 8, /* one that arrives is enough, so a lossy path does not pass for a closed one */
	RELIABLE_FULL_BYTES = 16384, /* more than any MTU */
	WAITS_PER_TIMEOUT = 5,
};
#define LONGEST_WAIT_NS (2 * SECOND)
#define REACH_WAIT_NS SECOND
#define AFTER_FAILURE_NS (6 * SECOND)

struct probe {
	struct session *session;
	struct probe_result *result;
	int (*poll_peer)(void *driver, struct wake *wake, struct error *err); /* the session's own */
	uint64_t wait_ns;
	uint64_t step_until_ns, until_ns; /* UNSET for no deadline */
	bool after_peer;		  /* the step's time starts when the peer has spoken */
	bool small_only;		  /* it asks only whether the peer can be reached */
	bool broken;			  /* the conversation cannot go on */
};

static int poll_peer(void *driver, struct wake *wake, struct error *err)
{
	struct probe *p = driver;
	uint64_t now_ns = rdmm_monotonic_ns();
	int spoke = now_ns < p->until_ns ? p->poll_peer(p->session, wake, err)
					 : fail(err, "stalled", NULL, "the probe ran out of time");

	p->broken |= spoke < 0;
	if (spoke > 0 && p->after_peer)
		p->step_until_ns = MIN(p->step_until_ns, now_ns + p->wait_ns);
	wake->at_ns = MIN(wake->at_ns, MIN(p->step_until_ns, p->until_ns));
	return now_ns < p->step_until_ns ? spoke : fail(err, "stalled", NULL, "no packet came");
}

static void probe_begin(struct probe *p, struct session *s, struct probe_result *result)
{
	*result = (struct probe_result){ .rail = s->node.rails };
	*p = (struct probe){ s,
			     result,
			     s->supervisor.poll_peer,
			     MIN(s->supervisor.timeout_ns / WAITS_PER_TIMEOUT, LONGEST_WAIT_NS),
			     .step_until_ns = UNSET,
			     .until_ns = UNSET };
	s->supervisor.poll_peer = poll_peer;
	s->supervisor.driver = p;
}

static void probe_end(const struct probe *p)
{
	p->session->supervisor.poll_peer = p->poll_peer;
	p->session->supervisor.driver = p->session;
}

/* Whether a failed step also ends the conversation. */
static bool must_end(const struct probe *p)
{
	return p->broken || p->session->supervisor.signal || p->session->supervisor.abandoned;
}

/*
 * Returns 1 if the step was done, 0 if not, or -1 if the conversation is over. A step that
 * @crosses the path has a deadline, and to miss it is no failure, since that is what is being asked.
 */
static int take_step(struct probe *p, enum side_step step, bool crosses, struct error *err)
{
	struct session *s = p->session;
	struct task task = side_task(s->side, step);
	struct error why = { 0 };

	p->after_peer = step == SIDE_RUN && !s->side->cfg.syncs && !s->side->cfg.sends;
	if (crosses && !task.follows && !p->after_peer)
		p->step_until_ns = rdmm_monotonic_ns() + p->wait_ns;
	int rc = session_run(s, task, &why);

	p->step_until_ns = UNSET;
	p->after_peer = false;
	if (rc && must_end(p))
		return error_adopt(err, &why);
	bool unanswered = error_is(&why, "stalled") || (p->result->reliable && error_is(&why, "completion"));

	if (rc && !(crosses && unanswered))
		error_adopt(&p->result->error, &why);
	return !rc;
}

/*
 * Exchanges @body, which may be NULL, and whether each end is @done with the step. Returns 1 if both are,
 * 0 or -1. The peer's message is then session->received.
 */
static int sync_step(struct probe *p, int done, json_t *body, struct error *err)
{
	struct session *s = p->session;
	struct error *error = &p->result->error;
	json_auto_t *ours = body ?: json_object();

	if (done < 0)
		return -1;
	error->end = s->role.dials ? END_NEAR : END_FAR;
	json_object_set_new(ours, "done", json_boolean(done));
	if (error_held(error))
		json_object_set_new(ours, "trouble", error_to_json(error));
	if (!session_exchange(s, "probe", json_incref(ours), "probe", err))
		return -1;
	const json_t *their_error = json_object_get(s->received, "trouble");

	/* The client's error outranks the far end's, so that both go on alike. */
	if (their_error && (!error_held(error) || !s->role.dials)) {
		error_from_json(error, their_error);
		error->end = session_peer_end(s);
	}
	return done && flag_at(s->received, "done") && !error_held(error);
}

static int swap_addresses(struct probe *p, int done, json_t *(*write)(const struct address *),
			  int (*read)(struct address *, json_t *, struct error *), json_t *body,
			  struct error *err)
{
	struct session *s = p->session;

	if (done > 0)
		json_object_set_new(body, "address", write(s->side->threads[0].ours));
	int rc = sync_step(p, done, body, err);

	if (done <= 0 || rc <= 0)
		return MIN(rc, 0);
	return read(s->side->threads[0].theirs, json_object_get(s->received, "address"), err) ? -1 : 1;
}

/* A port that is down drops packets too, but no firewall is to blame. explain() reads its state again. */
static int check_port(struct device *device, struct error *error)
{
	if (!device->transport->explain)
		return 0;
	device->transport->explain(device, (char[8]){ 0 }, 8);
	if (port_is_active(&device->port))
		return 0;
	return fail(error, "port_down", "check the cable, the switch's port and the interface", "%s:%d is %s",
		    device->port.device, device->port.number, device->port.state);
}

static int open_leg(struct probe *p, int from, uint32_t size_bytes, struct error *err)
{
	struct session *s = p->session;
	bool handshakes = from == END_FAR || p->result->reliable;
	struct role role = { .dials = s->role.dials,
			     .guarded = handshakes,
			     .no_sync = !handshakes,
			     .cm_anonymous = !handshakes };

	s->plan.settings.qp_type = p->result->reliable ? QP_RC : QP_UD;
	s->plan.settings.reverse = from == END_FAR;
	if (check_port(&p->result->rail->device, &p->result->error) == 0)
		s->side = side_new(&s->node, p->result->rail,
				   &(struct flow){ .test = TEST_BW, .op = OP_SEND, .size_bytes = size_bytes },
				   role, &p->result->error);
	int rc = swap_addresses(p, s->side ? take_step(p, SIDE_OPEN, false, err) : 0, address_queues_to_json,
				address_queues_from_json, json_object(), err);

	if (rc <= 0)
		return rc;
	return sync_step(p, take_step(p, SIDE_CONNECT, p->result->reliable, err), NULL, err);
}

/* Sets *@heard if the handshake reached the client, though its echo may not have come back. */
static int handshake(struct probe *p, bool *heard, struct error *err)
{
	struct test_side *side = p->session->side;
	int done = take_step(p, SIDE_HANDSHAKE, true, err);
	bool heard_here = done >= 0 && side->threads[0].worker->queues->sync_seen;
	int rc = swap_addresses(p, done, address_memory_to_json, address_memory_from_json,
				json_pack("{sb}", "heard", heard_here), err);

	*heard = side->cfg.dials ? heard_here : flag_at(p->session->received, "heard");
	return rc;
}

/* Returns 1 if packets arrived. Of datagrams the receiver is the judge, and otherwise the sender. */
static int send_packets(struct probe *p, struct error *err)
{
	struct test_side *side = p->session->side;
	int rc = sync_step(p, take_step(p, SIDE_ARM, false, err), NULL, err);
	struct run_stats stats;

	if (rc <= 0)
		return rc;
	if (!side->cfg.sends)
		side->run.work[PHASE_MEASURE].count = 1;
	rc = take_step(p, SIDE_RUN, true, err);
	if (rc >= 0 && side->cfg.lossy) {
		side_collect(side, &stats);
		rc = side->cfg.sends || stats.received;
		stats_clear(&stats);
	}
	return sync_step(p, rc, NULL, err);
}

static int try_leg(struct probe *p, enum packet packet, int from, struct error *err)
{
	struct session *s = p->session;
	struct probe_result *result = p->result;
	struct leg *leg = &result->legs[packet][from];
	bool heard = false;
	uint32_t full_bytes = result->reliable ? RELIABLE_FULL_BYTES
					       : given_or(p->session->plan.settings.mtu,
							  result->rail->device.caps.datagram_bytes);

	leg->size_bytes = packet == PACKET_SMALL ? SMALL_BYTES : full_bytes;
	int rc = open_leg(p, from, leg->size_bytes, err);

	if (rc > 0 && s->side->cfg.handshakes)
		rc = handshake(p, &heard, err);
	if (rc > 0) {
		rc = send_packets(p, err);
		leg->state = rc > 0 ? LEG_ARRIVED : LEG_DROPPED;
	} else if (packet == PACKET_SMALL) {
		*leg = (struct leg){ heard && !result->reliable ? LEG_ARRIVED : LEG_DROPPED, 0 };
	}
	if (rc < 0 || error_held(&result->error))
		leg->state = LEG_UNTRIED;
	session_close_side(s);
	return rc < 0 ? -1 : 0;
}

static int try_legs(struct probe *p, struct error *err)
{
	struct probe_result *result = p->result;
	const struct leg *small = result->legs[PACKET_SMALL];

	if (try_leg(p, PACKET_SMALL, END_NEAR, err))
		return -1;
	if (error_is(&result->error, "unsupported") && !result->reliable) {
		*result = (struct probe_result){ .rail = result->rail, .reliable = true };
		return try_legs(p, err);
	}
	bool reached = small[END_NEAR].state == LEG_ARRIVED;

	if (error_held(&result->error) || (!reached && (result->reliable || p->small_only)))
		return 0;
	if (try_leg(p, PACKET_SMALL, END_FAR, err))
		return -1;
	if (p->small_only || !reached)
		return 0;
	for (int from = END_NEAR; from <= END_FAR && !error_held(&result->error); from++)
		if (small[from].state == LEG_ARRIVED && try_leg(p, PACKET_FULL, from, err))
			return -1;
	return 0;
}

/* The legs take the plan's path and none of its workload. A node reads its settings from the plan. */
static int run_probe(struct probe *p, struct error *err)
{
	struct settings *settings = &p->session->plan.settings, asked = *settings;

	settings_preset(settings);
	settings->mtu = asked.mtu;
	settings->sl = asked.sl;
	settings->tclass = asked.tclass;
	settings->flow_labels = asked.flow_labels;
	settings->gid = asked.gid;
	settings->timeout_ns = asked.timeout_ns;
	settings->count = settings->depth = PACKETS;
	settings->recv_depth = 4 * PACKETS;
	settings->warmup.count = 0;
	int rc = try_legs(p, err);

	*settings = asked;
	return rc;
}

int probe_path(struct session *s, struct rail *rail, struct probe_result *result, struct error *err)
{
	struct probe p;

	probe_begin(&p, s, result);
	result->rail = rail;
	int rc = run_probe(&p, err);

	probe_end(&p);
	return rc;
}

/* Returns 1 if both ends have opened their ports, 0 or -1. */
static int open_ports(struct probe *p, struct error *err)
{
	struct session *s = p->session;
	struct error *error = &p->result->error;
	int rc = node_open(&s->node, &s->supervisor, error);

	if (rc && must_end(p))
		return error_adopt(err, error);
	json_t *facts = json_object();

	if (!rc)
		node_describe_devices(&s->node, facts);
	rc = sync_step(p, !rc, json_pack("{so}", "end", facts), err);
	if (rc <= 0)
		return rc;
	return sync_step(p, node_agree(&s->node, json_object_get(s->received, "end"), true, error) == 0, NULL,
			 err);
}

/*
 * The client sends first. With datagrams the far end is silent unless those arrive, and like any flow
 * it sends only its handshake until that is echoed, so a probe cannot aim its traffic at a third host.
 */
int probe_reach(struct session *s, bool with_packets, struct error *verdict, struct error *err)
{
	struct probe_result result;
	struct probe p;

	probe_begin(&p, s, &result);
	p.wait_ns = MIN(p.wait_ns, REACH_WAIT_NS);
	p.small_only = true;
	s->node.crowded = true; /* the ends have not told each other their CPUs */
	int opened = open_ports(&p, err);
	int rc = opened > 0 && with_packets ? run_probe(&p, err) : opened;

	probe_end(&p);
	if (rc < 0)
		return -1;
	probe_judge_reach(s, &result, verdict);
	verdict->end = opened ? -1 : result.error.end;
	return node_close(&s->node, &s->supervisor, err);
}

/* Skips what the peer said before it knew, and its own report if it failed at the same moment. */
static bool resync(struct probe *p, const struct error *failure)
{
	struct session *s = p->session;
	bool met = false, reported = s->peer_failed;

	if (!reported)
		channel_send_error(&s->channel, failure);
	session_send(s, "probe", NULL);
	p->until_ns = rdmm_monotonic_ns() + LONGEST_WAIT_NS;
	for (bool talking = true; talking && !met;) {
		s->peer_failed = false;
		const json_t *message = session_receive(s, NULL, "probe", &(struct error){ 0 });

		met = message_is(message, "probe");
		talking = message || (s->peer_failed && !reported);
		reported |= s->peer_failed;
	}
	p->broken = false;
	return met;
}

/* Probes each rail in turn, until one fails. */
static void add_cause(struct probe *p, struct error *err)
{
	struct session *s = p->session;

	for_each_rail(rail, &s->node) {
		*p->result = (struct probe_result){ .rail = rail };
		if (run_probe(p, &(struct error){ 0 }) || probe_explain(s, p->result, err))
			return;
	}
	text_append(err->message, sizeof err->message,
		    "; a probe then found that small and full-size packets pass both ways");
}

void probe_after_failure(struct session *s, struct error *err)
{
	bool on_the_path = error_is(err, "stalled") || error_is(err, "completion") ||
			   error_is(err, "connect") || error_is(err, "nothing_delivered");
	bool silent = !s->pending && rdmm_monotonic_ns() - s->channel.heard_ns > s->supervisor.timeout_ns / 2;
	uint64_t until_ns = rdmm_monotonic_ns() + AFTER_FAILURE_NS;
	struct probe_result result;
	struct probe p;

	if (!on_the_path || silent || s->channel.ended || s->supervisor.stopping || s->supervisor.abandoned)
		return;
	probe_begin(&p, s, &result);
	if (resync(&p, err)) {
		p.until_ns = until_ns;
		session_close_side(s);
		add_cause(&p, err);
	}
	probe_end(&p);
	s->peer_failed = true; /* it knows of the failure by now */
}
