/* SPDX-License-Identifier: BSD-2-Clause */
/* perftest's first messages, by which two ends settle their versions, their ports and the test. */
#include "compat/perftest/opening.h"

#include "compat/perftest/control.h"
#include "compat/perftest/ports.h"
#include "host/path.h"
#include "util/json.h"

#include <unistd.h>

enum { MOST_PAGE_BYTES = 1 << 20 };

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

/* Both ends make the same choice from the same two inventories. */
static int choose_path_together(struct perftest_ctx *c, struct path *path, struct error *err)
{
	struct session *s = c->session;
	const struct settings any = { .gid = UNSET, .peer_gid = UNSET, .cm = c->params.cm_queues };
	json_auto_t *theirs = peer_swap_lines(&c->peer, "ports",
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

int opening_hello(struct perftest_ctx *c, struct error *err)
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
int opening_negotiate(struct perftest_ctx *c, struct error *err)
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
