/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses what the user left open, from the flow and from what the device can do. */
#include "config/test_config.h"

#include <inttypes.h>
#include <unistd.h>

enum {
	DEFAULT_DEPTH = 128,
	DEFAULT_INLINE_BYTES = 220, /* more swells every queue entry */
	PING_DEPTH = 32,
	RING_REQUESTS = 64,
	PING_RECEIVES = 16,
	SYNC_RECEIVES = 8,
	STREAM_RECEIVES = 1024,
	SHARED_RECEIVES = 4096,
	RECEIVE_BATCH = 16,
	ENTRY_BYTES = 512, /* a generous price for one request, with its queue entries */
};

/* Enough to fill 800 Gb/s over an 80 us round trip, and little enough to drain soon on a slow link. */
#define IN_FLIGHT_BYTES (8 * MIB)
#define SIGNAL_BYTES (256 * KIB)

static void choose_roles(struct test_config *cfg, const struct dev_caps *caps, struct role role)
{
	const struct settings *s = cfg->settings;
	bool stream = cfg->test == TEST_BW;
	bool answered = cfg->open_loop ? op_takes_receive(cfg->op) : !op_fetches(cfg->op);
	bool both = stream ? s->bidir : answered;

	cfg->dials = role.dials;
	cfg->leads = role.dials != s->reverse;
	cfg->sends = cfg->leads || both;
	cfg->peer_sends = !cfg->leads || both;
	cfg->syncs = !role.no_sync;
	cfg->times = cfg->leads || role.no_sync;
	cfg->resizes = role.resizes;
	cfg->cm_anonymous = role.cm_anonymous;
	cfg->lossy = !settings_qp(s)->reliable;
	cfg->acknowledged = op_fetches(cfg->op) || (caps->acknowledges && !cfg->lossy);
	cfg->fenced = stream && cfg->syncs &&
		      (both || !cfg->acknowledged || (cfg->verifies && !op_fetches(cfg->op)));
	cfg->credited = stream && op_is_send(cfg->op) && (s->credits || caps->needs_credits);
	cfg->polls = cfg->sends || config_receives(cfg) || cfg->fenced || caps->needs_progress;
	cfg->peer_polls = cfg->peer_sends || op_takes_receive(cfg->op) || cfg->fenced || caps->needs_progress;
	cfg->handshakes = cfg->syncs && (role.guarded || caps->needs_handshake);
	cfg->handshakes_on_every_queue = caps->needs_handshake;
	cfg->counts_syncs = !caps->immediates;
}

/* clang-format off */
static int check_workload(const struct test_config *cfg, const struct dev_caps *caps, struct error *err)
{
	const struct settings *s = cfg->settings;
	const struct qp_type_info *qp = settings_qp(s);
	bool gpu = settings_on_gpu(s), watches = config_watches(cfg);
	bool builds_only = qp->datagram && !op_is_send(cfg->op);
	bool checks_writes = cfg->verifies && !op_is_send(cfg->op) && !op_fetches(cfg->op);
	const struct config_rule rules[] = {
		{ watches && s->events, "a plain write raises no event at its target; use write-imm" },
		{ watches && gpu, "the CPU cannot watch GPU memory for a plain write; use write-imm" },
		{ watches && s->null_mr, "a plain write from a null MR has no byte to watch; use write-imm" },
		{ watches && (s->working_set != UNSET || s->registrations != UNSET),
		  "a plain write is watched for in one place; use write-imm" },

		{ op_is_atomic(cfg->op) && (s->sge > 1 || s->mix.count), "an atomic operation is one piece of 8 bytes" },
		{ s->sge > settings_least_bytes(s, cfg->size_bytes), "a message has fewer bytes than --sge has entries" },
		{ builds_only && (s->sge > 1 || s->post_api == POST_CLASSIC),
		  "SRD reads and writes only through ibv_wr_*, with one scatter entry" },
		{ cfg->open_loop && cfg->op == OP_WRITE && !cfg->acknowledged,
		  "nothing here answers a plain write; use write-imm" },
		{ checks_writes && cfg->test == TEST_BW && (cfg->lossy || !caps->immediates),
		  "a stream of writes can be checked only on a reliable QP with immediate data" },
		{ checks_writes && cfg->lossy && s->working_set != UNSET,
		  "after a loss, the target cannot tell where a write has landed" },
		{ gpu && cfg->cm_anonymous && s->cm && qp->datagram && cfg->sends && cfg->peer_sends,
		  "the CPU cannot read the first datagram's header in GPU memory" },
	};

	return config_rules_check(rules, ARRAY_SIZE(rules), "unsupported", err);
}
/* clang-format on */

uint64_t depth_for(const struct settings *s, uint64_t size_bytes, uint64_t most)
{
	uint64_t usual = clamp(IN_FLIGHT_BYTES / size_bytes, 2, MIN(DEFAULT_DEPTH, most));
	uint64_t unit = MAX(s->batch, given_or(s->signal_every, 1));

	return given_or(s->depth, roundup(MAX(usual, 2 * unit), unit));
}

static void choose_stream_posting(struct test_config *cfg, const struct dev_caps *caps)
{
	const struct settings *s = cfg->settings;
	/* See loop/verify.c, which tells messages apart by their first bytes, and so needs them of one size.
	 */
	bool checks_in_any_order = cfg->unordered && !s->mix.count;

	cfg->batch = s->batch;
	cfg->depth = depth_for(s, cfg->size_bytes, caps->max_depth - SPARE_REQUESTS);
	/* Where completions come in any order, a checked slot is safe to reuse only if it was alone. */
	if (cfg->verifies && caps->signals_all && (op_is_send(cfg->op) || op_fetches(cfg->op)) &&
	    !checks_in_any_order)
		cfg->depth = 1;
	uint64_t usual = clamp(SIGNAL_BYTES / cfg->size_bytes, 1, cfg->depth / 2);

	cfg->signal_every = given_or(s->signal_every, MAX(usual / s->batch, 1) * s->batch);
	if (caps->signals_all || cfg->open_loop)
		cfg->signal_every = 1;
	/* Only whole batches can be posted, which the loop gets for free from a ring of one batch. */
	cfg->ring = cfg->batch > cfg->signal_every
			    ? cfg->batch
			    : roundup(MIN(cfg->depth / 2 + 1, RING_REQUESTS), cfg->signal_every);
}

static void choose_posting(struct test_config *cfg, const struct dev_caps *caps)
{
	const struct settings *s = cfg->settings;
	uint64_t inline_limit = given_or(s->inline_bytes, DEFAULT_INLINE_BYTES);
	bool may_inline = !op_fetches(cfg->op) && !settings_on_gpu(s) && !s->mix.count && s->sge == 1;

	if (!cfg->sends)
		return;
	if (settings_qp(s)->datagram && !op_is_send(cfg->op))
		may_inline = false;
	/* Smaller sizes that will run on the same QPs are provided for. */
	if (may_inline && (cfg->size_bytes <= inline_limit || cfg->resizes))
		cfg->inline_bytes = MIN(cfg->size_bytes, inline_limit);
	if (!config_pings(cfg)) {
		choose_stream_posting(cfg, caps);
		return;
	}
	cfg->batch = 1;
	cfg->depth = op_fetches(cfg->op)
			     ? 1
			     : given_or(s->depth, MIN(PING_DEPTH, caps->max_depth - SPARE_REQUESTS));
	cfg->signal_every =
		caps->signals_all ? 1 : MIN(given_or(s->signal_every, howmany(cfg->depth, 2)), cfg->depth);
	cfg->ring = cfg->signal_every;
}

static uint64_t receives_wanted(const struct test_config *cfg)
{
	const struct settings *s = cfg->settings;
	uint64_t ahead = 2 * depth_for(s, cfg->size_bytes, UNSET);

	if (!config_receives(cfg))
		return cfg->fenced || (cfg->lossy && cfg->syncs) || cfg->handshakes ? SYNC_RECEIVES : 0;
	if (config_pings(cfg))
		return PING_RECEIVES;
	if (cfg->verifies) /* each checked receive needs a slot of its own, so those are kept few */
		return ahead + SYNC_RECEIVES;
	return MAX(s->srq ? SHARED_RECEIVES : STREAM_RECEIVES, ahead);
}

/* Receives are as deep as the completion queue has room for, after the sends have had theirs. */
static int choose_receiving(struct test_config *cfg, const struct dev_caps *caps, struct error *err)
{
	const struct settings *s = cfg->settings;
	uint64_t queues = howmany(cfg->queues, s->threads), sharers = s->srq ? queues : 1;
	uint64_t signalled = cfg->sends ? howmany(cfg->depth, cfg->signal_every) : 0;
	uint64_t taken = queues * (signalled + SPARE_REQUESTS), rings = queues / sharers;
	uint64_t limit = s->srq ? caps->max_shared_receives : caps->max_depth, wanted = receives_wanted(cfg);
	uint64_t room = taken < caps->max_completions ? (caps->max_completions - taken) / rings : 0;

	if (wanted)
		cfg->recv_depth = MAX(2 * sharers, MIN(wanted, MIN(limit, room)));
	if (config_receives(cfg))
		cfg->recv_depth = given_or(s->recv_depth, cfg->recv_depth);
	cfg->recv_batch = !config_pings(cfg) && config_receives(cfg)
				  ? clamp(cfg->recv_depth / sharers / 8, 1, RECEIVE_BATCH)
				  : 1;
	if (s->recv_batch)
		cfg->recv_batch = clamp(s->recv_batch, 1, cfg->recv_depth);
	if (cfg->recv_depth > limit)
		return unsupported(err, "the device's receive queues hold %" PRIu64 " requests", limit);
	if (taken + rings * cfg->recv_depth > caps->max_completions)
		return unsupported(err,
				   "the device's CQs hold %u entries, and this needs %" PRIu64
				   "; lower --queues, --depth or --recv-depth",
				   caps->max_completions, taken + rings * cfg->recv_depth);
	return 0;
}

/* Each message that may be in flight, and each receive that may be posted, needs a slot of its own. */
static uint64_t slots_to_verify(const struct test_config *cfg)
{
	uint64_t depth = depth_for(cfg->settings, cfg->size_bytes, UNSET);
	/* A receive that has been overtaken still holds its slot while later ones are posted again. */
	uint64_t overtaken = cfg->unordered ? 2 * depth : 0;

	if (op_is_send(cfg->op))
		return overtaken + MAX(given_or(cfg->settings->recv_depth, 0),
				       MAX(PING_RECEIVES, 2 * depth + SYNC_RECEIVES));
	return config_pings(cfg) ? 1 : depth;
}

/* Both ends must come to the same layout, so it depends on nothing that a device says. */
static void lay_out_memory(struct test_config *cfg)
{
	const struct settings *s = cfg->settings;
	uint64_t stride = config_stride_bytes(cfg), slots = 1;

	cfg->regions = s->registrations != UNSET ? s->registrations / cfg->queues : s->mr_per_qp;
	if (s->working_set != UNSET)
		slots = s->working_set / cfg->queues / stride;
	else if (cfg->test == TEST_BW && !cfg->verifies)
		slots = ROTATION_BYTES / stride;
	if (cfg->verifies && !config_watches(cfg))
		slots = MAX(slots, slots_to_verify(cfg));
	cfg->region_slots = clamp(howmany(slots, MAX(cfg->regions, 1)), 1, UINT32_MAX);
	cfg->region_bytes = MAX(cfg->region_slots * stride, roundup(s->min_area_bytes, CACHE_LINE));
	if (cfg->test == TEST_BW)
		cfg->region_bytes = MAX(cfg->region_bytes, ROTATION_BYTES);
	if (cfg->regions)
		cfg->region_bytes = roundup(cfg->region_bytes, REGION_ALIGNMENT);
	cfg->area_bytes = cfg->region_bytes * MAX(cfg->regions, 1);
}

static struct test_config config_asked(const struct settings *s, const struct flow *flow, uint32_t size_bytes)
{
	double per_second =
		flow->rate ? rate_per_second(flow->rate, settings_mean_bytes(s, size_bytes)) : s->per_second;
	uint32_t queues = given_or(s->queues, s->threads);

	return (struct test_config){
		.settings = s,
		.test = flow->test,
		.op = flow->op,
		.size_bytes = size_bytes,
		.largest_bytes = size_bytes,
		.queues = queues,
		.per_second = per_second / queues,
		.burst = MAX(s->burst, s->batch),
		.open_loop = flow->test == TEST_LAT && flow->rate,
		.loaded = flow->loaded,
		.unordered = settings_qp(s)->reliable && !settings_qp(s)->ordered,
		.unsolicited = s->unsolicited && flow->op == OP_WRITE_IMM,
		.verifies = s->verify,
		.varies = s->verify || s->marks || s->mix.count || s->working_set != UNSET ||
			  s->registrations != UNSET,
	};
}

int config_resolve(struct test_config *cfg, const struct settings *settings, const struct flow *flow,
		   const struct dev_caps *caps, struct role role, struct error *err)
{
	bool cut = flow->shrinks && settings_qp(settings)->datagram && op_is_send(flow->op);
	uint64_t largest_bytes = dev_caps_largest(caps, settings, flow->op);

	*cfg = config_asked(settings, flow,
			    cut && largest_bytes ? MIN(flow->size_bytes, largest_bytes) : flow->size_bytes);
	choose_roles(cfg, caps, role);
	if (dev_caps_check(caps, settings, cfg->op, cfg->size_bytes, err) || check_workload(cfg, caps, err))
		return -1;
	choose_posting(cfg, caps);
	if (cfg->depth + SPARE_REQUESTS > caps->max_depth)
		return unsupported(err, "the device allows a depth of %u", caps->max_depth - SPARE_REQUESTS);
	lay_out_memory(cfg);
	return choose_receiving(cfg, caps, err);
}

void config_resize(struct test_config *cfg, uint32_t size_bytes, const struct dev_caps *caps)
{
	const struct settings *settings = cfg->settings;
	struct settings fixed = *settings;

	fixed.depth = cfg->depth;
	cfg->settings = &fixed;
	cfg->size_bytes = size_bytes;
	cfg->per_second = settings->per_second / cfg->queues;
	cfg->burst = MAX(settings->burst, settings->batch);
	choose_posting(cfg, caps);
	cfg->settings = settings;
}

struct test_config config_share(const struct test_config *whole, unsigned index)
{
	uint64_t threads = whole->settings->threads;
	struct test_config share = *whole;

	share.thread = index;
	share.all_queues = whole->queues;
	share.first_queue = (uint64_t)whole->queues * index / threads;
	share.queues = (uint64_t)whole->queues * (index + 1) / threads - share.first_queue;
	return share;
}

static uint64_t queue_memory_bytes(const struct settings *s, const struct flow *flow)
{
	struct test_config cfg = config_asked(s, flow, flow->size_bytes);
	uint64_t depth = depth_for(s, flow->size_bytes, UNSET);
	uint64_t receives =
		op_takes_receive(flow->op) ? given_or(s->recv_depth, MAX(STREAM_RECEIVES, 2 * depth)) : 0;

	lay_out_memory(&cfg);
	uint64_t each = 2 * (cfg.area_bytes + s->verify * config_stride_bytes(&cfg)) +
			depth * (ENTRY_BYTES + s->sge * ENTRY_BYTES / 16) + receives * ENTRY_BYTES / 4;

	return (uint64_t)MIN((double)each * cfg.queues, 0x1p61);
}

uint64_t config_memory_bytes(const struct settings *s, const struct flow *flow)
{
	struct settings load = settings_for_load(s);
	struct flow bulk = flow_for_load(s);

	return queue_memory_bytes(s, flow) + (flow->loaded ? queue_memory_bytes(&load, &bulk) : 0);
}
