/* SPDX-License-Identifier: BSD-2-Clause */
/* perftest's messages around the traffic: the QPs' addresses, barriers and reports. */
#include "compat/perftest/protocol.h"

#include "util/json.h"

enum { PEAK_SEARCH_UP_TO = 20000, NS_PER_PEAK_STEP = 10 };

/* perftest spins for 219 ms before and after a run, to find its clock's rate. */
#define CALIBRATION_NS (300 * MILLISECOND)
/* With --data_validation, it sleeps before it writes. */
#define VALIDATION_SLEEP_NS (2 * SECOND)

static void encode_own_record(const struct perftest_ctx *c, uint32_t index, uint8_t *bytes)
{
	const struct address *ours = c->session->side->threads[0].ours;
	const struct queue_address *qp = &ours->queues[index % ours->queue_count];
	bool is_target = params_is_xrc_target(&c->params, index, ctx_config(c)->sends);
	uint32_t qpn = is_target ? qp->target_number : qp->number;
	uint32_t receives = c->peer.extended ? ours->receives : 0;
	const struct port *port = &ctx_device(c)->port;
	const struct in6_addr *group = &c->session->plan.settings.multicast;
	const struct record record = {
		.lid = port->lid,
		.reads = MIN(ours->reads, c->peer_reads ?: UINT32_MAX), /* perftest takes it unchecked */
		.qpn = ip_is_set(group) ? MULTICAST_QPN : qpn,
		.psn = qp->psn,
		.rkey = qp->key,
		.vaddr = qp->memory,
		.gid = ip_is_set(group) ? *group : port->gid,
		.srqn = qp_types[c->params.qp_type].one_way ? qp->srq_number : receives,
		.marks = c->validation.own_marks,
	};

	record_encode(&record, c->form, bytes);
}

/* A server answers in the form that the client used. */
static int receive_record(struct perftest_ctx *c, struct record *theirs, uint64_t least_ns, const char *step,
			  struct error *err)
{
	bool marked = c->params.validates;
	enum record_form shortest = c->relay ? RECORD_BINARY : record_text_form(marked, false);
	uint8_t bytes[LONGEST_RECORD];

	if (peer_wait(&c->peer, shortest, least_ns, step, err))
		return -1;
	if (c->relay && !c->peer.extended)
		c->form = c->peer.used >= RECORD_WIDE_BINARY ? RECORD_WIDE_BINARY : RECORD_BINARY;
	enum record_form form =
		c->relay ? c->form : record_text_form(marked, record_text_has_gid(c->peer.in, marked));

	if (peer_receive(&c->peer, bytes, form, 0, step, err))
		return -1;
	if (!record_decode(theirs, form, bytes))
		return fail(err, "mismatch", "give both ends the same command and options",
			    "%s sent something else where a queue pair's address was due", c->session->peer);
	if (form != c->form)
		return fail(err, "mismatch",
			    ctx_device(c)->port.link == LINK_EFA ? "on an EFA, give perftest -x 0"
								 : "give -x at both ends or at neither",
			    "the two ends differ: only %s uses a GID",
			    form == shortest ? "this one" : "the other");
	return 0;
}

static void send_record(struct perftest_ctx *c, uint32_t index)
{
	uint8_t bytes[LONGEST_RECORD];

	encode_own_record(c, index, bytes);
	peer_send(&c->peer, bytes, c->form);
}

static int swap_record(struct perftest_ctx *c, uint32_t index, struct record *theirs, uint64_t least_ns,
		       const char *step, struct error *err)
{
	if (!c->peer.answers)
		send_record(c, index);
	if (receive_record(c, theirs, least_ns, step, err))
		return -1;
	if (c->peer.answers)
		send_record(c, index);
	return 0;
}

/* perftest's only barrier is the first queue pair's record, once more. */
static int barrier(struct perftest_ctx *c, uint64_t least_ns, const char *step, struct error *err)
{
	return swap_record(c, 0, &(struct record){ 0 }, least_ns, step, err);
}

/* Of two XRC QPs, the one that sends comes first, and the one that receives has the memory to aim at. */
static void take_record(struct queue_address *qp, const struct record *record, bool is_target)
{
	if (is_target) {
		qp->target_number = record->qpn;
	} else {
		qp->number = record->qpn;
		qp->psn = record->psn;
	}
	qp->srq_number = record->srqn;
	qp->memory = record->vaddr;
	qp->key = record->rkey;
}

static int swap_addresses(struct perftest_ctx *c, struct error *err)
{
	struct address *theirs = c->session->side->threads[0].theirs;
	struct port *port = &ctx_device(c)->peer;
	struct record record = { 0 };

	validation_describe(&c->validation, c->session->side->threads[0].ours);
	for (uint32_t i = 0; i < params_qp_count(&c->params); i++) {
		if (swap_record(c, i, &record, 0, "addresses", err))
			return -1;
		take_record(&theirs->queues[i % theirs->queue_count], &record,
			    params_is_xrc_target(&c->params, i, ctx_config(c)->peer_sends));
	}
	c->validation.peer_marks = record.marks;
	theirs->reads = record.reads;
	/* On iWARP, perftest takes its peer to have as many receives as it has itself. */
	theirs->receives = c->peer.extended ? record.srqn : c->session->plan.settings.recv_depth;
	port->lid = (int)(c->options.dlid ?: record.lid);
	if (ip_is_set(&record.gid))
		port->gid = record.gid;
	return 0;
}

static int connect_manually(struct perftest_ctx *c, struct error *err)
{
	const struct device *device = ctx_device(c);

	if (ip_is_v4(&device->port.gid) != ip_is_v4(&device->peer.gid) && !c->params.multicast)
		return fail(err, "no_path", "give each end -x with a GID of the same family",
			    "this end's GID is %s and the other's is %s", ip_show(&device->port.gid).text,
			    ip_show(&device->peer.gid).text);
	return session_side_step(c->session, SIDE_CONNECT, err);
}

int protocol_connect(struct perftest_ctx *c, struct error *err)
{
	bool cm = c->params.cm_queues, sends = op_is_send(c->params.op);

	if (cm && (barrier(c, 0, "connect", err) || session_side_step(c->session, SIDE_CONNECT, err) ||
		   barrier(c, 0, "connect", err)))
		return -1;
	if ((c->params.test == TEST_LAT && !sends && barrier(c, 0, "addresses", err)) ||
	    swap_addresses(c, err) || (!cm && connect_manually(c, err)))
		return -1;
	if ((sends && barrier(c, 0, "addresses", err)) || swap_addresses(c, err) ||
	    (!sends && barrier(c, 0, "addresses", err)))
		return -1;
	/* With --reversed too, a receiver of ours gets to answer last. */
	if (c->peer.extended)
		c->peer.answers = !plays_client(&c->options);
	return 0;
}

/* After a counted stream perftest searches for its peak, in time that grows with the square of the count. */
uint64_t protocol_pause_ns(const struct perftest_ctx *c)
{
	const struct perftest_params *p = &c->params;
	double messages = (double)(p->count * p->queues);
	double steps = messages * messages / 2 / (double)c->session->plan.settings.signal_every;
	bool searches = p->test == TEST_BW && ctx_config(c)->peer_sends && params_counted(p) &&
			p->count <= PEAK_SEARCH_UP_TO;

	return 2 * CALIBRATION_NS + p->validates * VALIDATION_SLEEP_NS +
	       (searches ? (uint64_t)(steps * NS_PER_PEAK_STEP) : 0);
}

/* Nothing shows how perftest's one-sided run is getting on, so it is bounded only if its length is agreed. */
static uint64_t their_run_ns(const struct perftest_ctx *c)
{
	if (!params_one_sided(&c->params) || !ctx_config(c)->peer_sends)
		return protocol_pause_ns(c);
	if (c->peer_version < BLOCK_VERSION || !c->params.duration_ns || c->params.endless)
		return UNSET;
	return (ctx_config(c)->sends ? 0 : c->params.duration_ns) +
	       MAX(c->options.settings.timeout_ns, protocol_pause_ns(c));
}

static bool has_closing_barrier(const struct perftest_ctx *c)
{
	return c->peer.extended || !params_ping_pong(&c->params) || op_is_send(c->params.op);
}

int protocol_before_run(struct perftest_ctx *c, struct error *err)
{
	const struct perftest_params *p = &c->params;
	int rc = 0;

	if (c->peer.answers && op_takes_receive(p->op) && !ctx_config(c)->leads && !p->bidir) {
		/* The sender starts on our answer, which therefore waits until we are there to see it. */
		rc = receive_record(c, &(struct record){ 0 }, protocol_pause_ns(c), "start", err);
		encode_own_record(c, 0, c->peer.deferred);
		c->peer.deferred_bytes = c->form;
	} else if (c->peer.extended || op_takes_receive(p->op) || (p->bidir && !p->endless)) {
		rc = barrier(c, protocol_pause_ns(c), "start", err);
	}
	c->peer.may_close = c->round.last && !has_closing_barrier(c);
	c->run_ends_ns = rdmm_monotonic_ns() + p->duration_ns;
	return rc;
}

void protocol_send_stats(struct perftest_ctx *c, const char *type)
{
	peer_send_line(&c->peer, type, json_pack("{so}", "stats", stats_to_json(&c->round.stats)));
}

void protocol_take_stats(struct perftest_ctx *c, const json_t *line)
{
	struct run_stats theirs;

	stats_from_json(&theirs, json_object_get(line, "stats"));
	if (c->params.test == TEST_BW)
		round_take_theirs(&c->round, ctx_config(c), params_counted(&c->params), &theirs);
	/* Only the end that pauses can leave the pauses out of its samples. */
	if (c->params.gap_ns && theirs.latency.count && !ctx_config(c)->leads) {
		c->round.stats.latency = theirs.latency;
		c->round.stats.latency.buckets = NULL;
	}
	stats_clear(&theirs);
}

/* An end that only lends its memory has nothing to tell. */
static int swap_stats(struct perftest_ctx *c, struct error *err)
{
	if (ctx_config(c)->sends || config_receives(ctx_config(c)))
		protocol_send_stats(c, "ran");
	if (!ctx_config(c)->peer_sends && params_one_sided(&c->params))
		return 0;
	json_auto_t *line = peer_receive_line(&c->peer, "ran", "run", err);

	if (!line)
		return -1;
	protocol_take_stats(c, line);
	return 0;
}

static int swap_reports(struct perftest_ctx *c, uint64_t least_ns, struct error *err)
{
	uint64_t ours[REPORT_WORDS], theirs[REPORT_WORDS];
	struct rate rate = c->round.ours;

	if (c->options.no_peak)
		rate.peak_bytes_per_second = 0;
	report_encode(&rate, c->wire_gbits, ours);
	for (size_t i = 0; i < REPORT_WORDS; i++)
		if (peer_swap(&c->peer, &ours[i], &theirs[i], sizeof *ours, i ? 0 : least_ns, "report", err))
			return -1;
	if (ctx_config(c)->peer_sends && !c->peer.extended)
		c->round.theirs = report_decode(theirs);
	return 0;
}

int protocol_after_run(struct perftest_ctx *c, struct error *err)
{
	const struct perftest_params *p = &c->params;
	bool reports = p->bidir && (params_one_sided(p) || params_counted(p)), sends = op_is_send(p->op);
	uint64_t least_ns = their_run_ns(c);

	if (c->peer.extended && swap_stats(c, err))
		return -1;
	if (p->test == TEST_LAT)
		return 0;
	if (!p->bidir && params_one_sided(p))
		return -(c->round.last && (barrier(c, least_ns, "run", err) || swap_reports(c, 0, err)));
	if (p->endless)
		return 0;
	if (p->validates && barrier(c, least_ns, "run", err))
		return -1;
	if ((reports && sends && swap_reports(c, least_ns, err)) ||
	    (p->sweep && barrier(c, least_ns, "run", err)))
		return -1;
	return reports && !sends ? swap_reports(c, least_ns, err) : 0;
}

/* perftest exits 0 when nothing completed in its window, and reports a count of 0. */
static int check_report(const struct perftest_ctx *c, struct error *err)
{
	const struct perftest_params *p = &c->params;
	bool reported = p->test == TEST_BW && params_one_sided(p) && ctx_config(c)->peer_sends;

	if (!reported || p->endless || c->round.theirs.count)
		return 0;
	return fail(err, "nothing_delivered",
		    "check that packets of this size pass both ways, or run for longer",
		    "%s reports that no message got through while it was measuring", c->session->peer);
}

/* A missed limit, or output that could not be written, fails both ends but leaves their figures. */
static int swap_verdicts(struct perftest_ctx *c, struct error *err)
{
	struct error *verdict = &c->output.verdict, theirs;

	output_finish(&c->output);
	json_auto_t *line = peer_swap_lines(
		&c->peer, "verdict",
		json_pack("{so*}", "error", error_held(verdict) ? error_to_json(verdict) : NULL), "close",
		err);

	if (json_object_get(line, "error")) {
		error_from_json(&theirs, json_object_get(line, "error"));
		error_set(verdict, theirs.code, theirs.remedy, "%s reports: %s", c->session->peer,
			  theirs.message);
	}
	return line ? 0 : -1;
}

/* No message ends perftest's ping-pong of writes, and its timer may be a little behind ours. */
static int outlast_peer(struct perftest_ctx *c, struct error *err)
{
	uint64_t left_ns = c->peer.closed_ns ?: rdmm_monotonic_ns();

	if (left_ns + LAST_MESSAGE_NS < c->run_ends_ns)
		return fail(err, "peer_lost", "see what it printed, and give both ends the same --duration",
			    "%s stopped %s before the end of the run", c->session->peer,
			    show_ns((double)(c->run_ends_ns - left_ns)).text);
	if (!c->params.duration_ns)
		return 0;
	return supervisor_poll(&c->session->supervisor, -1, 0, rdmm_monotonic_ns() + CALIBRATION_NS, err);
}

int protocol_close(struct perftest_ctx *c, struct error *err)
{
	const struct perftest_params *p = &c->params;

	if (!c->peer.extended && p->endless && (p->bidir || !params_one_sided(p)))
		return 0;
	if (!has_closing_barrier(c))
		return outlast_peer(c, err);
	if (barrier(c, p->test == TEST_LAT ? their_run_ns(c) : protocol_pause_ns(c), "close", err) ||
	    check_report(c, err))
		return -1;
	return c->peer.extended ? swap_verdicts(c, err) : 0;
}
