/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Probes a path in four legs, each a short stream of sends on a new queue. They are datagrams where
 * the device has them: those need no acknowledgement, so each direction is seen alone. The far end
 * sends only after its handshake has been echoed, and the handshake itself is its small packet if not.
 *
 * After each step the ends swap a "probe" message, so that they stay in step whatever failed.
 */
#include "measure/path_check.h"

#include "util/text.h"

enum {
	PACKETS = 8, /* one that arrives is enough, so a lossy path does not pass for a closed one */
	SMALL_BYTES = 8,
	RELIABLE_FULL_BYTES = 16384, /* more than any MTU */
	PATIENCES_PER_TIMEOUT = 5,
};
#define LONGEST_PATIENCE_NS (2 * SECOND)
#define REACH_PATIENCE_NS SECOND
#define AFTER_FAILURE_NS (6 * SECOND)

struct probe {
	struct session *session;
	struct probe_result *result;
	int (*attend)(void *driver, struct wake *wake, struct error *err); /* the session's own */
	uint64_t patience_ns;
	uint64_t step_until_ns, until_ns; /* UNSET for no deadline */
	bool after_peer;		  /* the step's time starts when the peer has spoken */
	bool small_only;		  /* it asks only whether the peer can be reached */
	bool broken;			  /* the conversation cannot go on */
};

static int attend(void *driver, struct wake *wake, struct error *err)
{
	struct probe *p = driver;
	uint64_t now_ns = rdmm_monotonic_ns();
	int spoke = now_ns < p->until_ns ? p->attend(p->session, wake, err)
					 : fail(err, "stalled", NULL, "the probe ran out of time");

	p->broken |= spoke < 0;
	if (spoke > 0 && p->after_peer)
		p->step_until_ns = MIN(p->step_until_ns, now_ns + p->patience_ns);
	wake->at_ns = MIN(wake->at_ns, MIN(p->step_until_ns, p->until_ns));
	return now_ns < p->step_until_ns ? spoke : fail(err, "stalled", NULL, "no packet came");
}

static void begin(struct probe *p, struct session *s, struct probe_result *result)
{
	*result = (struct probe_result){ .rail = s->node.rails };
	*p = (struct probe){ s,
			     result,
			     s->supervisor.attend,
			     MIN(s->supervisor.timeout_ns / PATIENCES_PER_TIMEOUT, LONGEST_PATIENCE_NS),
			     .step_until_ns = UNSET,
			     .until_ns = UNSET };
	s->supervisor.attend = attend;
	s->supervisor.driver = p;
}

static void finish(const struct probe *p)
{
	p->session->supervisor.attend = p->attend;
	p->session->supervisor.driver = p->session;
}

/*
 * Returns 1 if the step was done, 0 if not, or -1 if the conversation is over. A step that
 * @crosses the path has a deadline, and to miss it is no trouble, since that is what is being asked.
 */
static int take_step(struct probe *p, enum side_step step, bool crosses, struct error *err)
{
	struct session *s = p->session;
	struct task task = side_task(s->side, step);
	struct error why = { 0 };

	p->after_peer = step == SIDE_RUN && s->side->cfg.foreign && !s->side->cfg.sends;
	if (crosses && !task.follows && !p->after_peer)
		p->step_until_ns = rdmm_monotonic_ns() + p->patience_ns;
	int rc = supervise(&s->supervisor, &task, &why);

	p->step_until_ns = UNSET;
	p->after_peer = false;
	if (rc && (p->broken || s->supervisor.signal || s->supervisor.abandoned))
		return error_adopt(err, &why);
	bool unanswered = error_is(&why, "stalled") || (p->result->reliable && error_is(&why, "completion"));

	if (rc && !(crosses && unanswered))
		error_adopt(&p->result->trouble, &why);
	return !rc;
}

/*
 * Swaps @body, which may be NULL, and whether each end is @done with the step. Returns 1 if both are,
 * 0 or -1. The peer's message is left in *@theirs, if that is given.
 */
static int agree(struct probe *p, int done, json_t *body, json_t **theirs, struct error *err)
{
	struct error *trouble = &p->result->trouble;
	json_t *ours = body ?: json_object();

	if (done < 0) {
		json_decref(ours);
		return -1;
	}
	trouble->end = p->session->role.dials ? END_NEAR : END_FAR;
	json_object_set_new(ours, "done", json_boolean(done));
	if (error_held(trouble))
		json_object_set_new(ours, "trouble", error_to_json(trouble));
	json_t *message = session_swap(p->session, "probe", ours, "probe", err);
	bool both = done && json_is_true(json_object_get(message, "done"));

	/* The client's trouble outranks the far end's, so that both go on alike. */
	if (json_object_get(message, "trouble") && (!error_held(trouble) || !p->session->role.dials)) {
		error_from_json(trouble, json_object_get(message, "trouble"));
		trouble->end = p->session->role.dials ? END_FAR : END_NEAR;
	}
	if (!message)
		return -1;
	if (theirs)
		*theirs = message;
	else
		json_decref(message);
	return both && !error_held(trouble);
}

static int swap_addresses(struct probe *p, int done, json_t *(*write)(const struct address *),
			  int (*read)(struct address *, json_t *, struct error *), json_t *body,
			  json_t **theirs, struct error *err)
{
	struct test_side *side = p->session->side;

	if (done > 0)
		json_object_set_new(body, "address", write(side->threads[0].ours));
	int rc = agree(p, done, body, theirs, err);

	if (done <= 0 || rc <= 0)
		return MIN(rc, 0);
	return read(side->threads[0].theirs, json_object_get(*theirs, "address"), err) ? -1 : 1;
}

/* A port that has gone down drops packets too, but no firewall is to blame. explain() reads its state again.
 */
static int check_port(struct device *device, struct error *trouble)
{
	char unused[8] = "";

	if (!device->transport->explain)
		return 0;
	device->transport->explain(device, unused, sizeof unused);
	if (port_is_active(&device->port))
		return 0;
	return fail(trouble, "port_down", "check the cable, the switch's port and the interface",
		    "%s:%d is %s", device->port.device, device->port.number, device->port.state);
}

static int open_leg(struct probe *p, int from, uint32_t size_bytes, struct error *err)
{
	struct session *s = p->session;
	bool handshakes = from == END_FAR || p->result->reliable;
	struct role role = { .dials = s->role.dials, .guarded = handshakes, .foreign = !handshakes };
	json_t *theirs = NULL;

	s->plan.settings.qp_type = p->result->reliable ? QP_RC : QP_UD;
	s->plan.settings.reverse = from == END_FAR;
	if (check_port(&p->result->rail->device, &p->result->trouble) == 0)
		s->side = side_new(&s->node, p->result->rail,
				   &(struct flow){ .test = TEST_BW, .op = OP_SEND, .size_bytes = size_bytes },
				   role, &p->result->trouble);
	int rc = swap_addresses(p, s->side ? take_step(p, SIDE_OPEN, false, err) : 0, address_queues_to_json,
				address_queues_from_json, json_object(), &theirs, err);

	json_decref(theirs);
	return rc <= 0 ? rc : agree(p, take_step(p, SIDE_CONNECT, p->result->reliable, err), NULL, NULL, err);
}

/* Sets *@heard if the word reached the client, though its echo may not have come back. */
static int handshake(struct probe *p, bool *heard, struct error *err)
{
	struct test_side *side = p->session->side;
	int done = take_step(p, SIDE_HANDSHAKE, true, err);
	bool noted = done >= 0 && side->threads[0].worker->queues->heard;
	json_t *theirs = NULL;
	int rc = swap_addresses(p, done, address_memory_to_json, address_memory_from_json,
				json_pack("{sb}", "heard", noted), &theirs, err);

	*heard = side->cfg.dials ? noted : json_is_true(json_object_get(theirs, "heard"));
	json_decref(theirs);
	return rc;
}

/* Returns 1 if packets arrived. Of datagrams the receiver is the judge, and otherwise the sender. */
static int send_packets(struct probe *p, struct error *err)
{
	struct test_side *side = p->session->side;
	int rc = agree(p, take_step(p, SIDE_ARM, false, err), NULL, NULL, err);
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
	return agree(p, rc, NULL, NULL, err);
}

static int try_leg(struct probe *p, enum packet packet, int from, struct error *err)
{
	struct session *s = p->session;
	struct probe_result *result = p->result;
	struct leg *leg = &result->legs[packet][from];
	bool heard = false;

	leg->size_bytes = packet == PACKET_SMALL ? SMALL_BYTES
			  : result->reliable	 ? RELIABLE_FULL_BYTES
						 : result->rail->device.caps.datagram_bytes;
	int rc = open_leg(p, from, leg->size_bytes, err);

	if (rc > 0 && s->side->cfg.handshakes)
		rc = handshake(p, &heard, err);
	if (rc > 0) {
		rc = send_packets(p, err);
		leg->fate = rc > 0 ? FATE_ARRIVED : FATE_DROPPED;
	} else if (packet == PACKET_SMALL) {
		*leg = (struct leg){ heard && !result->reliable ? FATE_ARRIVED : FATE_DROPPED, 0 };
	}
	if (rc < 0 || error_held(&result->trouble))
		leg->fate = FATE_UNTRIED;
	session_close_side(s);
	return rc < 0 ? -1 : 0;
}

static int try_legs(struct probe *p, struct error *err)
{
	struct probe_result *result = p->result;
	const struct leg *small = result->legs[PACKET_SMALL];

	if (try_leg(p, PACKET_SMALL, END_NEAR, err))
		return -1;
	if (error_is(&result->trouble, "unsupported") && !result->reliable) {
		*result = (struct probe_result){ .reliable = true };
		return try_legs(p, err);
	}
	if (error_held(&result->trouble) || (result->reliable && small[END_NEAR].fate != FATE_ARRIVED))
		return 0;
	if (p->small_only && small[END_NEAR].fate != FATE_ARRIVED)
		return 0;
	if (try_leg(p, PACKET_SMALL, END_FAR, err))
		return -1;
	if (p->small_only)
		return 0;
	for (int from = END_NEAR; from <= END_FAR && !error_held(&result->trouble); from++)
		if (small[END_NEAR].fate == FATE_ARRIVED && small[from].fate == FATE_ARRIVED &&
		    try_leg(p, PACKET_FULL, from, err))
			return -1;
	return 0;
}

/* The legs take the plan's path and none of its workload. A node reads its settings from the plan. */
static int sound(struct probe *p, struct error *err)
{
	struct settings *settings = &p->session->plan.settings, asked = *settings;

	settings_preset(settings);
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

int probe_path(struct session *s, struct probe_result *result, struct error *err)
{
	struct probe p;

	begin(&p, s, result);
	int rc = sound(&p, err);

	finish(&p);
	return rc;
}

const char *probe_end_name(const struct session *s, int end)
{
	if (s->role.dials)
		return end == END_NEAR ? s->ours.host : s->theirs.host;
	return end == END_NEAR ? "the client" : s->ours.host;
}

/* Returns false if no leg of @legs was dropped. */
static bool name_direction(const struct session *s, const struct leg legs[2], bool both_or_either, char *text,
			   size_t room)
{
	int from = legs[END_NEAR].fate == FATE_DROPPED ? END_NEAR : END_FAR;

	*text = '\0';
	if (both_or_either || legs[!from].fate == FATE_DROPPED)
		text_append(text, room, "%s between %s and %s",
			    both_or_either ? "one way or both" : "both ways", probe_end_name(s, END_NEAR),
			    probe_end_name(s, END_FAR));
	else
		text_append(text, room, "from %s to %s", probe_end_name(s, from), probe_end_name(s, !from));
	return legs[from].fate == FATE_DROPPED;
}

static int blame_filter(const struct session *s, const struct device *device, const char *direction,
			struct error *verdict)
{
	const struct in6_addr *address = s->role.dials ? &device->peer.address : &device->port.address;
	const struct in6_addr *control = s->role.dials ? &s->theirs.control : &s->ours.control;
	const char *remedy =
		device->port.link == LINK_ROCE_V2
			? "let UDP port 4791 through every firewall and switch on the way, and check "
			  "the VLAN and traffic class"
		: device->port.link == LINK_IB
			? "check the partition key, the service level and the subnet manager's routes"
			: "check the firewalls, and the switches' filters and VLANs";
	const char *packets = device->port.link == LINK_IP ? "packets" : "RDMA packets";

	if (ip_is_set(address) && ip_equal(address, control))
		return fail(
			verdict, "packets_dropped", remedy,
			"%s are dropped %s, while ordinary traffic such as ping works: our TCP connection "
			"to %s passes",
			packets, direction, ip_show(address).text);
	return fail(verdict, "packets_dropped", remedy,
		    "%s are dropped %s; our control connection passes, but goes to another address", packets,
		    direction);
}

int probe_judge(const struct session *s, const struct probe_result *result, struct error *verdict)
{
	const struct error *trouble = &result->trouble;
	const struct leg *full = result->legs[PACKET_FULL];
	char direction[200];

	if (name_direction(s, result->legs[PACKET_SMALL], result->reliable, direction, sizeof direction))
		return blame_filter(s, &result->rail->device, direction, verdict);
	if (name_direction(s, full, false, direction, sizeof direction))
		return fail(verdict, "large_packets_dropped",
			    "raise the MTU of every switch and router on the way, or lower that of both "
			    "interfaces; --mtu tries a smaller one",
			    "only large packets are dropped %s: %s passes and %s does not", direction,
			    show_bytes(SMALL_BYTES).text, show_bytes(full[END_NEAR].size_bytes).text);
	if (error_held(trouble))
		return fail(
			verdict, "probe_failed",
			*trouble->remedy
				? trouble->remedy
				: "check that the ports' addresses can ping each other, and the kernel log",
			"packets could not be tried: at %s, %s", probe_end_name(s, trouble->end),
			trouble->message);
	if (full[END_NEAR].fate != FATE_ARRIVED || full[END_FAR].fate != FATE_ARRIVED)
		return fail(verdict, "packets_dropped", "look for drops in the switches' counters",
			    "small packets passed between %s and %s, and then stopped",
			    probe_end_name(s, END_NEAR), probe_end_name(s, END_FAR));
	return 0;
}

/* Returns 1 if both ends have opened their ports, 0 or -1. */
static int open_ports(struct probe *p, struct error *err)
{
	struct supervisor *supervisor = &p->session->supervisor;
	struct node *node = &p->session->node;
	struct error why = { 0 };
	int rc = node_open(node, supervisor, &why);

	if (rc && (p->broken || supervisor->signal || supervisor->abandoned))
		return error_adopt(err, &why);
	json_t *facts = json_object(), *theirs = NULL;

	if (rc)
		error_adopt(&p->result->trouble, &why);
	else
		node_describe_devices(node, facts);
	rc = agree(p, !rc, json_pack("{so}", "end", facts), &theirs, err);
	if (rc > 0) {
		bool agreed =
			node_agree(node, json_object_get(theirs, "end"), true, &p->result->trouble) == 0;

		rc = agree(p, agreed, NULL, NULL, err);
	}
	json_decref(theirs);
	return rc;
}

static void judge_reach(const struct session *s, const struct probe_result *result, bool opened,
			struct error *verdict)
{
	const struct error *trouble = &result->trouble;
	char direction[200];

	if (error_held(trouble))
		error_set(verdict, "probe_failed", trouble->remedy, "at %s, %s",
			  probe_end_name(s, trouble->end), trouble->message);
	else if (name_direction(s, result->legs[PACKET_SMALL], result->reliable, direction, sizeof direction))
		error_set(verdict, "packets_dropped", NULL, "a probe's packets were dropped %s", direction);
	verdict->end = opened ? -1 : trouble->end;
}

/*
 * The client sends first. With datagrams the far end is silent unless those arrive, and like any flow
 * it sends only its handshake until that is echoed, so a probe cannot aim its traffic at a third host.
 */
int probe_reach(struct session *s, bool with_packets, struct error *verdict, struct error *err)
{
	struct probe_result result;
	struct probe p;

	begin(&p, s, &result);
	p.patience_ns = MIN(p.patience_ns, REACH_PATIENCE_NS);
	p.small_only = true;
	s->node.crowded = true; /* the ends have not told each other their CPUs */
	int opened = open_ports(&p, err);
	int rc = opened > 0 && with_packets ? sound(&p, err) : opened;

	finish(&p);
	if (rc < 0)
		return -1;
	judge_reach(s, &result, opened, verdict);
	return node_close(&s->node, &s->supervisor, err);
}

/* Skips what the peer said before it knew, and its own report if it failed at the same moment. */
static bool meet_again(struct probe *p, const struct error *failure)
{
	struct session *s = p->session;
	bool met = false, reported = s->peer_failed;

	if (!reported)
		channel_send(&s->channel, "error", json_pack("{so}", "error", error_to_json(failure)));
	channel_send(&s->channel, "probe", NULL);
	p->until_ns = rdmm_monotonic_ns() + LONGEST_PATIENCE_NS;
	for (bool talking = true; talking && !met;) {
		s->peer_failed = false;
		json_t *message = session_expect(s, NULL, "probe", &(struct error){ 0 });

		met = message_is(message, "probe");
		talking = message || (s->peer_failed && !reported);
		reported |= s->peer_failed;
		json_decref(message);
	}
	p->broken = false;
	return met;
}

/* Probes each rail in turn, until one fails. */
static void name_cause(struct probe *p, struct error *err)
{
	struct session *s = p->session;
	struct error cause = { 0 };
	char where[128] = "";

	for_each_rail(rail, &s->node) {
		*p->result = (struct probe_result){ .rail = rail };
		if (sound(p, &(struct error){ 0 }))
			return;
		if (probe_judge(s, p->result, &cause) && s->node.rail_count > 1)
			text_append(where, sizeof where, " of %s:%d", rail->device.port.device,
				    rail->device.port.number);
		if (error_held(&cause))
			break;
	}
	text_append(err->message, sizeof err->message, "; a probe%s then found that %s", where,
		    error_held(&cause) ? cause.message : "small and full-size packets pass both ways");
	if (error_held(&cause) && (!error_is(&cause, "probe_failed") || *p->result->trouble.remedy))
		TEXT_COPY(err->remedy, cause.remedy);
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
	begin(&p, s, &result);
	if (meet_again(&p, err)) {
		p.until_ns = until_ns;
		session_close_side(s);
		name_cause(&p, err);
	}
	finish(&p);
	s->peer_failed = true; /* it knows of the failure by now */
}
