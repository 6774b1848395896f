/* SPDX-License-Identifier: BSD-2-Clause */
/* What is said to a stock perftest between the steps of a run.  */
#include "compat/perftest/ports.h"
#include "compat/perftest/run.h"
#include "util/text.h"

#include <string.h>
#include <unistd.h>

enum { MOST_PAGE_BYTES = 1 << 20, PEAK_SEARCH_UP_TO = 20000, NS_PER_PEAK_STEP = 10 };

/* perftest spins for 219 ms before and after a run, to find its clock's rate. */
#define CALIBRATION_NS (300 * MILLISECOND)

static int swap_number(struct perftest_run *c, uint32_t ours, uint32_t *theirs, struct error *err)
{
	int rc = line_swap(&c->line, &(uint32_t){ htobe32(ours) }, theirs, sizeof ours, 0, "hello", err);

	*theirs = be32toh(*theirs);
	return rc;
}

/* The digit is an enum ibv_mtu. One that is out of range is ignored. */
static int swap_mtu(struct perftest_run *c, int ours, int *theirs, struct error *err)
{
	char digit[2] = "";
	int rc = line_swap(&c->line, (char[2]){ (char)('0' + __builtin_ctz(ours / 128)) }, digit,
			   sizeof digit, 0, "hello", err);

	*theirs = digit[0] >= '1' && digit[0] <= '5' ? 128 << (digit[0] - '0') : ours;
	return rc;
}

static struct block own_block(const struct perftest_run *c)
{
	const struct test_side *side = c->session->side;
	struct block block = { c->params, c->wire_gbits, c->relay != NULL,
			       side ? side->threads[0].ours->reads : 0 };

	if (side)
		block.params.size_bytes = side->cfg.largest_bytes;
	return block;
}

static int take_block(struct perftest_run *c, uint8_t bytes[BLOCK_BYTES], struct block *theirs,
		      struct error *err)
{
	if (line_await(&c->line, SHORT_BLOCK_BYTES, 0, "hello", err))
		return -1;
	size_t count = c->line.used < BLOCK_BYTES ? SHORT_BLOCK_BYTES : BLOCK_BYTES;

	line_take(&c->line, bytes, count);
	*theirs = own_block(c);
	if (block_decode(theirs, bytes, err))
		return -1;
	theirs->params.margin_ns =
		theirs->params.endless ? 0 : params_margin_ns(&c->options, theirs->params.duration_ns);
	c->peer_reads = theirs->reads;
	c->negotiated = true;
	return (int)count;
}

/* A server hears the client's parameters before it states its own, and so can fall in with them. */
static int negotiate(struct perftest_run *c, uint64_t page_bytes, struct error *err)
{
	uint8_t ours[BLOCK_BYTES], theirs[BLOCK_BYTES];
	struct error later = { 0 };
	struct block block;
	int count = BLOCK_BYTES;

	if (!run_dials(c)) {
		if ((count = take_block(c, theirs, &block, err)) < 0)
			return -1;
		c->wire_gbits = block.gbits;
		if (!c->params.reversed)
			run_agree_params(c, &block.params, false, &later);
	}
	if (!error_held(&later))
		run_open(c, page_bytes, &later);
	if (c->session->supervisor.abandoned || (error_held(&later) && !error_is(&later, "mismatch")))
		return error_adopt(err, &later);
	block = own_block(c);
	block_encode(&block, ours);
	line_send(&c->line, ours, count);
	if (run_dials(c) && take_block(c, theirs, &block, err) < 0)
		return -1;
	return block_compare(ours, theirs, err) ?: error_held(&later) ? error_adopt(err, &later) : 0;
}

static enum record_form form_of(const struct perftest_run *c, const struct port *port)
{
	if (c->relay)
		return c->peer_version >= WIDE_RECORD_VERSION ? RECORD_WIDE_BINARY : RECORD_BINARY;
	return port->link != LINK_IB || c->options.gid_index != UNSET ? RECORD_TEXT_WITH_GID : RECORD_TEXT;
}

static int agree(struct perftest_run *c, struct error *err)
{
	struct inventory *ports = &c->session->ours;
	uint32_t page_bytes = 0, line_bytes = 0;
	struct port own;

	if (c->peer_version > NEWEST_VERSION)
		output_warn("the other end is newer than perftest " PERFTEST_VERSION
			    ", and may speak differently");
	if (c->params.gap_ns && params_ping_pong(&c->params))
		output_warn(
			"only the end that posts first pauses, and any pause of perftest's is part of the "
			"samples");
	ports_prefer_family(ports, c->options.ipv6_gid || c->options.multicast);
	if (ports_choose(ports, &own, err))
		return -1;
	struct port peer = { "peer", "state unknown", .link = own.link, .gid = own.gid,
			     .address = c->peer_ip };

	if (swap_number(c, getpagesize(), &page_bytes, err) || swap_number(c, CACHE_LINE, &line_bytes, err) ||
	    swap_mtu(c, own.mtu, &peer.mtu, err))
		return -1;
	if (page_bytes > MOST_PAGE_BYTES)
		return fail(err, "protocol", NULL, "%s has pages of %s", c->session->peer,
			    show_bytes(page_bytes).text);
	c->form = form_of(c, &own);
	c->wire_gbits = c->options.gbits;
	run_place(c, &own, &peer, &(struct neighbour){ 0 });
	return c->peer_version >= BLOCK_VERSION ? negotiate(c, page_bytes, err)
						: run_open(c, page_bytes, err);
}

static struct record own_record(const struct perftest_run *c, uint32_t index)
{
	const struct session *s = c->session;
	const struct address *ours = s->side->threads[0].ours;
	const struct queue_address *queue = &ours->queues[index];
	const struct port *port = &s->node.rails->device.port;
	const struct in6_addr *group = &s->plan.settings.tuning.multicast;

	/* The peer takes our limit for its own, unchecked. */
	return (struct record){ port->lid,
				c->peer_reads ? MIN(ours->reads, c->peer_reads) : ours->reads,
				ip_is_set(group) ? MULTICAST_QPN : queue->number,
				queue->psn,
				queue->key,
				queue->memory,
				ip_is_set(group) ? *group : port->gid };
}

/* A server answers in the form that it was spoken to in. */
static int take_record(struct perftest_run *c, struct record *theirs, uint64_t least_ns, const char *step,
		       struct error *err)
{
	struct line *line = &c->line;
	uint8_t bytes[RECORD_TEXT_WITH_GID];

	if (line_await(line, c->relay ? RECORD_BINARY : RECORD_TEXT, least_ns, step, err))
		return -1;
	enum record_form form = !c->relay			   ? record_text_form(line->in)
				: line->used >= RECORD_WIDE_BINARY ? RECORD_WIDE_BINARY
								   : RECORD_BINARY;

	if (line_await(line, form, 0, step, err))
		return -1;
	line_take(line, bytes, form);
	if (!record_decode(theirs, form, bytes))
		return fail(err, "mismatch", "give both ends the same command and options",
			    "%s sent something else where a queue pair's address was due", c->session->peer);
	if (!c->relay && form != c->form)
		return fail(err, "mismatch", "give -x at both ends or at neither",
			    "the two ends differ: only %s uses a GID",
			    form == RECORD_TEXT ? "this one" : "the other");
	c->form = form;
	return 0;
}

static void send_record(struct perftest_run *c, uint32_t index)
{
	struct record ours = own_record(c, index);
	uint8_t bytes[RECORD_TEXT_WITH_GID];

	record_encode(&ours, c->form, bytes);
	line_send(&c->line, bytes, c->form);
}

static int swap_record(struct perftest_run *c, uint32_t index, struct record *theirs, uint64_t least_ns,
		       const char *step, struct error *err)
{
	if (run_dials(c))
		send_record(c, index);
	if (take_record(c, theirs, least_ns, step, err))
		return -1;
	if (!run_dials(c))
		send_record(c, index);
	return 0;
}

/* perftest's only barrier is the first queue pair's record, once more. */
static int barrier(struct perftest_run *c, uint64_t least_ns, const char *step, struct error *err)
{
	return swap_record(c, 0, &(struct record){ 0 }, least_ns, step, err);
}

static int swap_addresses(struct perftest_run *c, struct error *err)
{
	struct address *theirs = c->session->side->threads[0].theirs;
	struct port *peer = &c->session->node.rails->device.peer;
	struct record record;

	for (uint32_t i = 0; i < theirs->queue_count; i++) {
		if (swap_record(c, i, &record, 0, "addresses", err))
			return -1;
		theirs->queues[i] = (struct queue_address){ record.qpn, record.psn, .memory = record.vaddr,
							    .key = record.rkey };
		theirs->reads = record.reads;
		peer->lid = (int)(c->options.dlid ?: record.lid);
		if (c->form != RECORD_TEXT && ip_is_set(&record.gid))
			peer->gid = record.gid;
	}
	/* On iWARP a sender takes the peer to have as many receives as it has itself. */
	theirs->receives = c->session->plan.settings.recv_depth;
	return 0;
}

static int connect_by_hand(struct perftest_run *c, struct error *err)
{
	const struct device *device = &c->session->node.rails->device;

	if (ip_is_v4(&device->port.gid) != ip_is_v4(&device->peer.gid) && !c->params.multicast)
		return fail(err, "no_path", "give each end -x with a GID of the same family",
			    "this end's GID is %s and the other's is %s", ip_show(&device->port.gid).text,
			    ip_show(&device->peer.gid).text);
	return run_connect(c, err);
}

static int join(struct perftest_run *c, struct error *err)
{
	bool cm = c->params.cm_queues, sends = op_is_send(c->params.op);

	if (cm && (barrier(c, 0, "connect", err) || run_connect(c, err) || barrier(c, 0, "connect", err)))
		return -1;
	if (c->params.test == TEST_LAT && !sends && barrier(c, 0, "addresses", err))
		return -1;
	if (swap_addresses(c, err) || (!cm && connect_by_hand(c, err)))
		return -1;
	if (sends)
		return barrier(c, 0, "addresses", err) ?: swap_addresses(c, err);
	return swap_addresses(c, err) ?: barrier(c, 0, "addresses", err);
}

/* After a counted stream perftest searches for its peak, in time that grows with the square of the count. */
static uint64_t reckoning_ns(const struct perftest_run *c)
{
	double messages = (double)(c->params.count * c->params.queues);
	bool searches = c->params.test == TEST_BW && run_config(c)->peer_sends &&
			params_counted(&c->params) && c->params.count <= PEAK_SEARCH_UP_TO;

	return 2 * CALIBRATION_NS + (searches ? (uint64_t)(messages * messages / 2 * NS_PER_PEAK_STEP /
							   (double)c->session->plan.settings.signal_every)
					      : 0);
}

/* Nothing shows how the peer's one-sided run is getting on, so it is bounded only if its length is agreed. */
static uint64_t their_run_ns(const struct perftest_run *c)
{
	if (!params_one_sided(&c->params) || !run_config(c)->peer_sends)
		return reckoning_ns(c);
	if (!c->negotiated || !c->params.duration_ns || c->params.endless)
		return UNSET;
	return (run_config(c)->sends ? 0 : c->params.duration_ns) +
	       MAX(c->options.timeout_ns, reckoning_ns(c));
}

static int before_run(struct perftest_run *c, struct error *err)
{
	const struct perftest_params *t = &c->params;
	const struct test_config *cfg = run_config(c);

	if (!op_takes_receive(t->op) && !(t->bidir && !t->endless)) {
		c->line.may_close = params_ping_pong(t) && c->round.last;
		c->line.run_ends_ns = rdmm_monotonic_ns() + t->duration_ns;
		return 0;
	}
	if (run_dials(c) || cfg->leads || t->bidir) {
		if (barrier(c, reckoning_ns(c), "start", err))
			return -1;
	} else {
		/* The client starts on our answer, which therefore waits until we are there to see it. */
		if (take_record(c, &(struct record){ 0 }, reckoning_ns(c), "start", err))
			return -1;
		struct record ours = own_record(c, 0);

		record_encode(&ours, c->form, c->line.owed);
		c->line.owed_bytes = c->form;
	}
	c->line.may_close = t->test == TEST_LAT && t->op == OP_WRITE_IMM && c->round.last;
	c->line.run_ends_ns = rdmm_monotonic_ns() + t->duration_ns;
	return 0;
}

static int swap_reports(struct perftest_run *c, uint64_t least_ns, struct error *err)
{
	uint64_t ours[REPORT_WORDS], theirs[REPORT_WORDS];
	struct rate rate = c->round.ours;

	if (c->options.no_peak)
		rate.peak_bytes_per_second = 0;
	report_encode(&rate, c->wire_gbits, ours);
	for (size_t i = 0; i < REPORT_WORDS; i++)
		if (line_swap(&c->line, &ours[i], &theirs[i], sizeof *ours, i ? 0 : least_ns, "report", err))
			return -1;
	if (run_config(c)->peer_sends)
		c->round.theirs = report_decode(theirs);
	return 0;
}

static int after_run(struct perftest_run *c, struct error *err)
{
	const struct perftest_params *t = &c->params;
	bool reports = t->bidir && (params_one_sided(t) || params_counted(t)),
	     reports_first = op_is_send(t->op);
	uint64_t least_ns = their_run_ns(c);

	if (t->test == TEST_LAT)
		return 0;
	if (!t->bidir && params_one_sided(t))
		return c->round.last ? barrier(c, least_ns, "run", err) ?: swap_reports(c, 0, err) : 0;
	if (t->endless)
		return 0;
	if (reports && reports_first && swap_reports(c, least_ns, err))
		return -1;
	if (t->sweep && barrier(c, least_ns, "run", err))
		return -1;
	return reports && !reports_first ? swap_reports(c, least_ns, err) : 0;
}

/* perftest exits 0 when nothing completed in its window, and reports a count of 0. */
static int check_report(const struct perftest_run *c, struct error *err)
{
	const struct perftest_params *t = &c->params;
	bool reported = t->test == TEST_BW && params_one_sided(t) && run_config(c)->peer_sends;

	if (!reported || t->endless || c->round.theirs.count)
		return 0;
	return fail(err, "nothing_delivered",
		    "check that packets of this size pass both ways, or run for longer",
		    "%s reports that no message got through while it was measuring", c->session->peer);
}

static int part(struct perftest_run *c, struct error *err)
{
	const struct perftest_params *t = &c->params;

	if (t->endless && (t->bidir || !params_one_sided(t)))
		return 0;
	/* An older client may have been given a longer run than we were, and cannot say so. */
	if (!c->negotiated && !run_dials(c) && !run_config(c)->sends && config_receives(run_config(c)) &&
	    !c->round.lost && run_receive_on(c, reckoning_ns(c), err))
		return -1;
	if (!params_ping_pong(t) || op_is_send(t->op))
		return barrier(c, t->test == TEST_LAT ? their_run_ns(c) : reckoning_ns(c), "close", err)
			       ?: check_report(c, err);
	if (line_check_stayed(&c->line, err))
		return -1;
	/* No message ends a ping-pong of writes, and the peer's timer may be a little behind ours. */
	if (t->duration_ns)
		supervisor_poll(&c->session->supervisor, -1, 0, rdmm_monotonic_ns() + CALIBRATION_NS, err);
	return error_held(err) ? -1 : 0;
}

const struct dialect stock_dialect = { agree, join, before_run, after_run, part };
