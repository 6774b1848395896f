/* SPDX-License-Identifier: BSD-2-Clause */
/* The rules between perftest's options, and the engine's settings that follow from them. */
#include "compat/perftest/rules.h"

#include "compat/perftest/loose.h"
#include "config/rules.h"
#include "host/path.h"

#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	USUAL_CQ_MOD = 100,
	CQ_MOD_UP_TO_BYTES = 8192,
	USUAL_RECEIVES = 512,
	MOST_LOSSY_RECEIVES = 16000,
	FIXED_POLL_BATCH = 16,
	FIXED_POLLING_BELOW = 3000,
	DATAGRAM_INLINE_BYTES = 188,
	LEAST_COUNT = 5,
	MOST_RETRIES = 7,
	RNR_TIMER_640_US = 12,
	HOP_LIMIT = 255,
	TIMED_SAMPLES = 1000000,
	MOST_PAYLOAD_WORDS = 1 << 20,
};

#define LONGEST_BURST_SECONDS 0.001

static bool uses_srq(const struct options *o, const struct perftest_params *p)
{
	return o->settings.srq || qp_types[p->qp_type].one_way;
}

static int check_memory(const struct options *o, const struct perftest_params *p, struct error *err)
{
	bool cuda = o->cuda_device != UNSET || o->gpu_bus_id, rocm = o->rocm_device != UNSET;
	bool paged = o->cuda_memory == CUDA_MANAGED || o->cuda_memory == CUDA_MALLOC;
	const struct config_rule rules[] = {
		{ !!o->settings.mmap_path + cuda + rocm > 1,
		  "give only one of --mmap, --use_cuda and --use_rocm" },
		{ o->cuda_dmabuf && !cuda, "--use_cuda_dmabuf needs --use_cuda or --use_cuda_bus_id" },
		{ o->rocm_dmabuf && !rocm, "--use_rocm_dmabuf needs --use_rocm" },
		{ (o->settings.pcie_mapping || o->settings.data_direct) && !o->cuda_dmabuf,
		  "--use_cuda_pcie_mapping and --use_data_direct need --use_cuda_dmabuf" },
		{ o->cuda_memory != UNSET && !cuda, "--cuda_mem_type needs --use_cuda or --use_cuda_bus_id" },
		{ o->cuda_memory != UNSET && o->cuda_memory != CUDA_DEVICE && !paged,
		  "--cuda_mem_type is not supported, but for 0, 1 and 4" },
		{ paged && (!o->settings.odp || o->cuda_dmabuf),
		  "--cuda_mem_type 1 and 4 need --odp, and have no dma-buf" },
		{ (cuda || rocm) && p->test == TEST_LAT && p->op == OP_WRITE,
		  "the CPU cannot watch GPU memory for a plain write; give --write_with_imm" },
	};

	return config_rules_check(rules, ARRAY_SIZE(rules), "usage", err);
}

static int check_validation(const struct options *o, const struct perftest_params *p, struct error *err)
{
	const struct config_rule rules[] = {
		{ p->qp_type != QP_RC || o->write_imm,
		  "--data_validation needs RC, and no --write_with_imm" },
		{ o->sweep || o->endless, "--data_validation cannot go with --all or --run_infinitely" },
		{ given_or(o->post_list, 1) > 1, "--data_validation cannot go with --post_list" },
		{ o->settings.mr_per_qp || o->settings.null_mr || o->settings.mmap_path || o->payload_path,
		  "--data_validation lays out the buffer itself, so it cannot go with --mr_per_qp, "
		  "--use-null-mr, --mmap or --payload_file_path" },
	};

	return o->validates ? config_rules_check(rules, ARRAY_SIZE(rules), "usage", err) : 0;
}

static int check_conflicts(const struct options *o, const struct perftest_params *p, struct error *err)
{
	const struct qp_type_info *qp = &qp_types[p->qp_type];
	bool limited = o->rate_limit_text, latency = p->test == TEST_LAT;
	const struct config_rule rules[] = {
		{ p->count < LEAST_COUNT && !(o->tool->bit & OLD_TOOLS), "--iters must be at least 5" },
		{ !qp_type_carries(p->qp_type, p->op), "that --connection cannot carry this operation" },
		{ o->sweep && !params_counted(p), "--all cannot go with --duration" },
		{ params_leave_no_window(p), "--duration must be more than twice --margin" },
		{ o->endless && o->bidir && op_takes_receive(p->op),
		  "--run_infinitely cannot go with --bidirectional where messages take receives" },
		{ o->cm_queues && !qp->cm_connects, "--rdma_cm can connect only RC and UD queue pairs" },
		{ o->settings.unsolicited && (!qp->needs_efa || !o->write_imm),
		  "--unsolicited_write needs -c SRD and --write_with_imm" },
		{ o->old_post_send && qp->datagram && !op_is_send(p->op),
		  "--use_old_post_send cannot read or write on SRD" },
		{ o->cm_queues && o->multicast, "--mcg cannot go with --rdma_cm" },
		{ o->tos != UNSET && !o->cm_queues, "--tos needs --rdma_cm; without it, give --tclass" },
		{ o->multicast && (o->bidir || o->queues > 1), "--mcg has one queue pair and one direction" },
		{ o->settings.events && latency && p->op == OP_WRITE,
		  "--events needs --write_with_imm, as a plain write raises none at its target" },
		{ o->vector != UNSET && !o->settings.events, "--vector needs --events" },
		{ o->post_list != UNSET && o->post_list > 1 && o->cq_mod != UNSET && o->post_list % o->cq_mod,
		  "--post_list must be a multiple of --cq-mod" },
		{ o->recv_post_list != UNSET && o->recv_post_list > given_or(o->rx_depth, USUAL_RECEIVES),
		  "--recv_post_list is more than --rx-depth" },
		{ uses_srq(o, p) && op_takes_receive(p->op) && o->rx_depth < o->queues,
		  "with --use-srq or XRC, --rx-depth must be at least --qp" },
		{ o->output && latency != (o->output == OUTPUT_LATENCY),
		  "this command does not measure that --output" },
		{ !limited && (o->limiter || given_or(o->burst, 0)),
		  "--rate_limit_type and --burst_size need --rate_limit" },
		{ o->cores.count && o->numa_node != UNSET, "give --pin_cores or --numa_node, not both" },
		{ o->device && device_provider(o->device),
		  "--ib-dev takes a verbs device; libfabric's are for rdmameter" },
	};

	return config_rules_check(rules, ARRAY_SIZE(rules), "usage", err);
}

/* In a ping-pong each end has a group of its own, unless the user names one. */
static int parse_group(const struct options *o, struct in6_addr *group, struct error *err)
{
	const char *at = o->mgid;

	*group = (struct in6_addr){ .s6_addr = { 0xff, 1, 0, 0, 0, 2, 0xc9, 0x85, [15] = plays_client(o) } };
	for (size_t i = 0; o->mgid && i < sizeof group->s6_addr; i++) {
		char *rest;
		unsigned long byte = strtoul(at, &rest, 0);

		if (rest == at || byte > UINT8_MAX || *rest != (i + 1 < sizeof group->s6_addr ? ':' : '\0'))
			return fail(err, "usage", "write each byte in decimal, or as 0xff",
				    "--MGID: '%.80s' is not 16 bytes joined by colons", o->mgid);
		group->s6_addr[i] = byte;
		at = rest + 1;
	}
	return IN6_IS_ADDR_MULTICAST(group) ? 0 : fail(err, "usage", NULL, "--MGID must begin with 255");
}

static int read_payload(const char *path, struct options *o, struct error *err)
{
	FILE *file = fopen(path, "re");
	char digits[9];

	if (!file)
		return fail(err, "usage", NULL, "--payload_file_path: cannot read %.500s: %m", path);
	uint32_t *words = calloc(MOST_PAYLOAD_WORDS, sizeof *words);
	size_t count = 0;
	int got = 0;

	while (words && count < MOST_PAYLOAD_WORDS &&
	       (got = fscanf(file, " 0%*1[xX]%8[0-9a-fA-F] ,", digits)) == 1 && strlen(digits) == 8)
		words[count++] = htole32(strtoul(digits, NULL, 16));
	fclose(file);
	o->settings.payload = (uint8_t *)words;
	o->settings.payload_bytes = count * sizeof *words;
	if (got != EOF || !count)
		return fail(err, "usage", NULL,
			    "--payload_file_path: word %zu of %.500s is not like 0xaabbccdd", count + 1,
			    path);
	return 0;
}

int rules_check(struct options *o, const struct perftest_params *params, struct error *err)
{
	if (check_conflicts(o, params, err) || check_memory(o, params, err) ||
	    check_validation(o, params, err))
		return -1;
	if (loose_real("limit_bw", o->limit_bw_text, 0, &o->least_bandwidth, err) ||
	    loose_real("limit_msgrate", o->limit_msgrate_text, 0, &o->least_rate, err) ||
	    loose_real("rate_limit", o->rate_limit_text, 1e-9, &o->rate_limit, err) ||
	    (o->multicast && parse_group(o, &o->group, err)))
		return -1;
	return o->payload_path ? read_payload(o->payload_path, o, err) : 0;
}

bool rules_polling_is_fixed(const struct perftest_params *p)
{
	return p->test == TEST_LAT || (params_counted(p) && p->count < FIXED_POLLING_BELOW) ||
	       (p->bidir && (p->op == OP_SEND || p->op == OP_WRITE_IMM));
}

static uint64_t receive_depth(const struct options *o, const struct perftest_params *p)
{
	uint64_t depth = given_or(o->rx_depth, USUAL_RECEIVES);

	if (params_counted(p))
		depth = MIN(depth, p->count);
	if (params_counted(p) && !qp_types[p->qp_type].reliable && depth == USUAL_RECEIVES)
		depth = MIN(p->count, MOST_LOSSY_RECEIVES);
	depth = MAX(depth, given_or(o->recv_post_list, 1) * (uses_srq(o, p) ? p->queues : 1));
	return roundup(depth, 2);
}

static void fill_queues(struct settings *s, const struct options *o, const struct perftest_params *p)
{
	uint64_t depth = MIN(given_or(o->tx_depth, o->tool->depth), params_counted(p) ? p->count : UNSET);
	bool small_datagrams = p->test == TEST_LAT && qp_types[p->qp_type].datagram;

	s->qp_type = p->qp_type;
	s->queues = p->queues;
	s->srq = uses_srq(o, p);
	s->verbs_only = true;
	s->marks = p->validates;
	s->batch = given_or(o->post_list, o->tool->bit == POSTLIST_BW ? depth : 1);
	/* A ping-pong has one message in flight at any depth, which only lets completions be taken late. */
	s->depth = p->test == TEST_BW ? MAX(depth / s->batch, 1) * s->batch : o->tx_depth;
	s->recv_depth = op_takes_receive(p->op) ? receive_depth(o, p) : UNSET;
	s->inline_bytes =
		given_or(o->inline_bytes, small_datagrams ? DATAGRAM_INLINE_BYTES : o->tool->inline_bytes);
	s->reads = o->reads ?: UNSET;
	s->post_api = o->old_post_send || p->validates ? POST_CLASSIC : POST_AUTO;
	s->recv_batch = given_or(o->recv_post_list, 0);
	s->poll_batch =
		given_or(o->cqe_poll, o->fixed_polling || rules_polling_is_fixed(p) ? FIXED_POLL_BATCH : 0);
	s->comp_vector = given_or(o->vector, 0);
}

static void fill_path(struct settings *s, const struct options *o)
{
	s->cm = o->cm_queues;
	s->retries = MIN(o->retry_count, MOST_RETRIES);
	s->tclass = given_or(o->tos, o->tclass);
	s->rnr_timer = RNR_TIMER_640_US;
	s->hop_limit = HOP_LIMIT;
	if (s->cm) {
		s->cm_port = o->port;
		return;
	}
	s->sl = o->sl;
	s->flow_labels = o->flow_labels;
	s->pkey_index = o->pkey_index;
	s->grh = o->gid_index != UNSET;
}

static void fill_memory(struct settings *s, const struct options *o)
{
	s->memory.item[0] = o->huge_pages ? MEMORY_HUGE : MEMORY_HOST;
	if (o->rocm_device != UNSET)
		s->memory.item[0] = MEMORY_ROCM + o->rocm_device;
	if (o->cuda_device != UNSET && o->cuda_memory != CUDA_MALLOC)
		s->memory.item[0] = MEMORY_CUDA + o->cuda_device;
	s->dmabuf = o->cuda_dmabuf || o->rocm_dmabuf;
	s->managed = o->cuda_memory == CUDA_MANAGED;
	s->pcie_mapping |= s->data_direct;
	/* A watched byte, or a mark, must not land before what it announces. */
	s->strict_ordering |= o->tool->bit == WRITE_LAT || (o->tool->bit == WRITE_BW && o->validates);
}

void rules_fill_settings(struct settings *s, const struct options *o, const struct perftest_params *p)
{
	/* In a ping-pong of writes it is the server that posts first. */
	bool server_leads = params_ping_pong(p) && !op_is_send(p->op);

	*s = o->settings;
	s->bidir = p->bidir;
	s->reverse = p->reversed != server_leads;
	s->count = params_counted(p) ? p->count : UNSET;
	s->stamp_every = given_or(o->stamp_every, 1);
	s->gap_ns = p->gap_ns;
	if (o->sorted || o->unsorted)
		s->log_samples = params_counted(p) ? p->count * p->queues : TIMED_SAMPLES;
	if (p->multicast && (p->test == TEST_LAT || !plays_client(o)))
		s->multicast = o->group;
	fill_queues(s, o, p);
	fill_path(s, o);
	fill_memory(s, o);
}

uint64_t rules_cq_mod(const struct settings *s, const struct options *o, uint64_t size_bytes)
{
	uint64_t unbatched = size_bytes > CQ_MOD_UP_TO_BYTES ? 1 : USUAL_CQ_MOD;

	if (settings_qp(s)->needs_efa)
		return 1;
	return MIN(given_or(o->cq_mod, s->batch > 1 ? s->batch : unbatched), s->depth);
}

void rules_fit_size(struct settings *s, const struct options *o, uint64_t size_bytes)
{
	static const double unit_bytes[] = { [RATE_GBPS] = 1e9 / 8, [RATE_MIBPS] = MIB };

	if (o->tool->test == TEST_BW)
		s->signal_every = rules_cq_mod(s, o, size_bytes);
	if (!o->rate_limit || s->static_rate || o->tool->test == TEST_LAT)
		return;
	s->per_second = o->rate_limit *
			(o->rate_unit == RATE_PPS ? 1 : unit_bytes[o->rate_unit] / (double)size_bytes);
	/* By default a burst fills the queue, as perftest's does, unless that would make the period long. */
	double batches = MIN(s->per_second * LONGEST_BURST_SECONDS, (double)s->depth) / (double)s->batch;

	s->burst = given_or(o->burst, 0) ?: (uint64_t)batches * s->batch;
}

/* The rates go by round names: 56 stands for 56.25 Gb/s, and 25 for 25.78. */
static enum ibv_rate static_rate(double gbps)
{
	static const struct {
		double gbps;
		enum ibv_rate rate;
	} rates[] = {
#define RATE(gbps) { gbps, IBV_RATE_##gbps##_GBPS }
		{ 2.5, IBV_RATE_2_5_GBPS },
		RATE(5),
		RATE(10),
		RATE(14),
		RATE(20),
		RATE(25),
		RATE(28),
		RATE(30),
		RATE(40),
		RATE(50),
		RATE(56),
		RATE(60),
		RATE(80),
		RATE(100),
		RATE(112),
		RATE(120),
		RATE(168),
		RATE(200),
		RATE(300),
		RATE(400),
		RATE(600),
	};

	for (size_t i = 0; i < ARRAY_SIZE(rates); i++)
		if (rates[i].gbps == gbps)
			return rates[i].rate;
	return IBV_RATE_MAX;
}

int rules_choose_limiter(struct settings *s, const struct options *o, enum link_type link, struct error *err)
{
	if (!o->rate_limit || o->limiter == LIMITER_SW)
		return 0;
	if (link == LINK_IB && !s->cm && o->rate_unit == RATE_GBPS && o->burst == UNSET)
		s->static_rate = static_rate(o->rate_limit);
	if (s->static_rate || o->limiter == LIMITER_AUTO)
		return 0;
	return fail(err, "usage", "give --rate_limit_type SW",
		    "--rate_limit_type HW needs InfiniBand, no --rdma_cm or --burst_size, and a link rate in "
		    "Gb/s such as 2.5, 10, 56 or 100");
}
