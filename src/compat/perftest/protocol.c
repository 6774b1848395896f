/* SPDX-License-Identifier: BSD-2-Clause */
/* perftest's sequence of messages, step by step. */
#include "compat/perftest/protocol.h"

#include "compat/perftest/control.h"
#include "compat/perftest/ports.h"
#include "host/path.h"
#include "host/process.h"
#include "util/json.h"

#include <unistd.h>

enum { MOST_PAGE_BYTES = 1 << 20, PEAK_SEARCH_UP_TO = 20000, NS_PER_PEAK_STEP = 10 };

/* perftest spins for 219 ms before and after a run, to find its clock's rate. */
#define CALIBRATION_NS (300 * MILLISECOND)
/* With --data_validation, it sleeps before it writes. */
#define VALIDATION_SLEEP_NS (2 * SECOND)

static int swap_versions(struct perftest_ctx *c, struct error *err)
{
	uint8_t theirs[VERSION_BYTES];

	if (peer_swap(&c->peer, our_version, theirs, VERSION_BYTES, FIRST_MESSAGE_NS, "version", err))
		return -1;
	c->peer_version = version_decode(theirs);
	if (c->peer_version < OLDEST_VERSION)
		return fail(err, "protocol", "check the port", "%s is not perftest 5.70 or later",
			    c->session->peer);
	c->peer.extended = version_is_extended(theirs);
	if (c->params.validates && c->peer_version < WIDE_RECORD_VERSION)
		return fail(err, "mismatch", "upgrade that end",
			    "--data_validation needs perftest 6.29 or later, which %s is not",
			    c->session->peer);
	if (c->peer_version > NEWEST_VERSION && !c->peer.extended)
		output_warn("the other end is newer than perftest " PERFTEST_VERSION
			    ", and may speak differently");
	return 0;
}

/* In turns, since a line may be longer than the sockets hold. Takes over @body. */
static json_t *swap_lines(struct perftest_ctx *c, const char *type, json_t *body, const char *step,
			  struct error *err)
{
	json_auto_t *ours = body;

	if (!c->peer.answers)
		peer_send_line(&c->peer, type, json_incref(ours));
	json_t *theirs = peer_receive_line(&c->peer, type, step, err);

	if (theirs && c->peer.answers)
		peer_send_line(&c->peer, type, json_incref(ours));
	return theirs;
}

/* Both ends make the same choice from the same two inventories. */
static int choose_path_together(struct perftest_ctx *c, struct path *path, struct error *err)
{
	struct session *s = c->session;
	const struct settings any = { .gid = UNSET, .peer_gid = UNSET, .cm = c->params.cm_queues };
	json_auto_t *theirs = swap_lines(c, "ports",
					 json_pack("{so sI}", "inventory", inventory_to_json(&s->ours),
						   "timeout_ns", (json_int_t)s->supervisor.timeout_ns),
					 "hello", err);

	if (!theirs || inventory_from_json(&s->theirs, json_object_get(theirs, "inventory"), err))
		return -1;
	session_pace(s, integer_at(theirs, "timeout_ns"));
	s->supervisor.step = "choose_path";
	if (s->role.dials)
		return path_choose(path, &s->ours, &s->theirs, &any, err);
	if (path_choose(path, &s->theirs, &s->ours, &any, err))
		return -1;
	*path = (struct path){ path->far, path->near, .same_machine = path->same_machine };
	return 0;
}

/* path->near is this end's port. */
static int choose_path(struct perftest_ctx *c, struct path *path, struct error *err)
{
	struct inventory *ports = &c->session->ours;
	bool ipv6 = c->options.ipv6_gid || c->options.multicast;

	c->session->supervisor.step = "choose_path";
	if (c->options.cm_queues && ports_keep_connected(ports, err))
		return -1;
	if (ipv6 || !c->peer.extended)
		ports_prefer_family(ports, ipv6);
	if (c->peer.extended)
		return choose_path_together(c, path, err);
	if (ports_choose(ports, &path->near, err))
		return -1;
	path->far = (struct port){ "peer", "state unknown", .link = path->near.link, .gid = path->near.gid,
				   .address = c->peer_ip };
	return 0;
}

static int swap_number(struct perftest_ctx *c, uint32_t ours, uint32_t *theirs, struct error *err)
{
	int rc = peer_swap(&c->peer, &(uint32_t){ htobe32(ours) }, theirs, sizeof ours, 0, "hello", err);

	*theirs = be32toh(*theirs);
	return rc;
}

/* The digit is an enum ibv_mtu. One that is out of range is ignored. */
static int swap_mtu(struct perftest_ctx *c, int ours, int *theirs, struct error *err)
{
	char digit[2] = "";
	int rc = peer_swap(&c->peer, (char[2]){ (char)('0' + __builtin_ctz(ours / 128)) }, digit,
			   sizeof digit, 0, "hello", err);

	*theirs = digit[0] >= '1' && digit[0] <= '5' ? 128 << (digit[0] - '0') : ours;
	return rc;
}

static int receive_cpus(struct perftest_ctx *c, struct list *cpus, struct error *err)
{
	json_auto_t *line = peer_receive_line(&c->peer, "cpus", "choose_path", err);

	cpus_from_json(cpus, json_object_get(line, "cpus"));
	return line ? 0 : -1;
}

/* On one machine the client takes its CPU first, and the server keeps out of its way. */
static int place(struct perftest_ctx *c, const struct path *path, struct error *err)
{
	struct session *s = c->session;
	struct neighbour neighbour = { path->same_machine ? s->theirs.cpus : (struct list){ 0 } };

	if (path->same_machine && c->peer.answers && receive_cpus(c, &neighbour.uses, err))
		return -1;
	node_add_rail(&s->node, &s->plan.settings, &path->near, &path->far, &neighbour);
	if (c->options.no_numa || c->options.numa_node != UNSET) {
		s->node.rails->numa_node = c->options.no_numa ? -1 : (int)c->options.numa_node;
		node_choose_cpus(&s->node, &neighbour);
	}
	RDMM_LOG("place", "CPU %d, memory on node %d", (int)s->node.cpus.item[0], s->node.rails->numa_node);
	if (!path->same_machine)
		return 0;
	peer_send_line(&c->peer, "cpus", json_pack("{so}", "cpus", cpus_to_json(&s->node.cpus)));
	if (!c->peer.answers && receive_cpus(c, &neighbour.uses, err))
		return -1;
	node_set_peer_cpus(&s->node, &neighbour.uses);
	return 0;
}

static enum record_form form_of(const struct perftest_ctx *c, const struct port *port)
{
	if (c->relay)
		return c->peer_version >= WIDE_RECORD_VERSION ? RECORD_WIDE_BINARY : RECORD_BINARY;
	return record_text_form(c->params.validates, c->peer.extended || uses_gid(&c->options, port));
}

int protocol_hello(struct perftest_ctx *c, struct error *err)
{
	struct path path = { 0 };

	if (swap_versions(c, err) || choose_path(c, &path, err) ||
	    swap_number(c, getpagesize(), &c->page_bytes, err) ||
	    swap_number(c, CACHE_LINE, &(uint32_t){ 0 }, err) ||
	    swap_mtu(c, path.near.mtu, &path.far.mtu, err))
		return -1;
	if (c->page_bytes > MOST_PAGE_BYTES)
		return fail(err, "protocol", NULL, "%s has pages of %s", c->session->peer,
			    show_bytes(c->page_bytes).text);
	c->form = form_of(c, &path.near);
	c->wire_gbits = c->options.gbits;
	return place(c, &path, err);
}

static struct block own_block(const struct perftest_ctx *c)
{
	uint64_t reads = op_fetches(c->params.op) ? c->session->plan.settings.reads : 1;
	struct block block = { c->params,
			       c->wire_gbits,
			       c->relay != NULL,
			       c->peer.extended,
			       MIN(reads, ctx_device(c)->caps.max_reads),
			       c->options.no_enhanced_reorder && !c->peer.extended };

	block.params.size_bytes = ctx_size_bytes(c);
	return block;
}

/* Nothing announces the length of perftest's block. Returns it, or -1. */
static int receive_block(struct perftest_ctx *c, uint8_t bytes[BLOCK_BYTES], struct block *block,
			 struct error *err)
{
	if (peer_wait(&c->peer, SHORT_BLOCK_BYTES, 0, "hello", err))
		return -1;
	int count = c->peer.extended || c->peer.used >= BLOCK_BYTES ? BLOCK_BYTES : SHORT_BLOCK_BYTES;

	if (peer_receive(&c->peer, bytes, count, 0, "hello", err) || block_decode(block, bytes, err))
		return -1;
	if (!block->extended)
		block->params.margin_ns = params_margin_ns(&c->options, &block->params);
	c->peer_reads = block->reads;
	return count;
}

/*
 * A server hears the client's parameters before it states its own, and so can follow them. With --reversed
 * a client of ours follows its server, and then it alone can compare the two.
 */
int protocol_negotiate(struct perftest_ctx *c, struct error *err)
{
	const struct perftest_params typed = c->params;
	bool answers = c->peer.answers, follows = !plays_client(&c->options) && (answers || c->peer.extended);
	struct block own = own_block(c), block = own;
	uint8_t ours[BLOCK_BYTES], theirs[BLOCK_BYTES];

	if (c->peer_version < BLOCK_VERSION)
		return 0;
	block_encode(&own, ours);
	if (!answers)
		peer_send(&c->peer, ours, BLOCK_BYTES);
	int count = receive_block(c, theirs, &block, err);

	if (count < 0)
		return -1;
	if (follows)
		params_follow(&c->params, &block.params);
	c->wire_gbits = answers ? block.gbits : c->wire_gbits;
	own = own_block(c);
	block_encode(&own, ours);
	if (answers)
		peer_send(&c->peer, ours, count);
	if (answers && !follows && c->peer.extended)
		return 0;
	if (block_compare(ours, theirs, c->peer.extended, err))
		return -1;
	if (params_replace_typed(&c->params, &typed))
		output_warn("the size and length of the test are the other end's, not those given here");
	if (params_leave_no_window(&c->params))
		return fail(err, "mismatch", NULL,
			    "the other end's --duration is not more than twice --margin");
	return 0;
}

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
	json_auto_t *line =
		swap_lines(c, "verdict",
			   json_pack("{so*}", "error", error_held(verdict) ? error_to_json(verdict) : NULL),
			   "close", err);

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
