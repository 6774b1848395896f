/* SPDX-License-Identifier: BSD-2-Clause */
/* The banner, whose facts the JSON file repeats, and the lines that give the QPs' addresses. */
#include "compat/perftest/banner.h"

#include "compat/perftest/wire.h"
#include "result/result.h"
#include "util/text.h"

#include <inttypes.h>
#include <numa.h>
#include <string.h>

/* A line or half a line. With a @label it is printed, and with a @key it is in the file. */
struct banner_item {
	const char *key, *label;
	json_t *value; /* owned */
	const char *tail;
	bool omitted;
};

static void print_items(const struct banner *banner, const struct banner_item *items, size_t count)
{
	for (const struct banner_item *item = items; item < items + count; item++) {
		json_auto_t *value = item->value;
		const char *digits = FORMAT("%" JSON_INTEGER_FORMAT, json_integer_value(value));

		if (!item->omitted && item->label && banner->options->output == OUTPUT_FULL)
			printf("%s%s%s", item->label, json_string_value(value) ?: digits, item->tail);
		if (!item->omitted && item->key)
			json_object_set(banner->info, item->key, value);
	}
}

static json_t *on_off(bool on)
{
	return json_string(on ? "ON" : "OFF");
}

static json_t *number(uint64_t value)
{
	return json_integer((json_int_t)value);
}

static const char *transport_name(enum link_type link)
{
	if (link == LINK_EFA)
		return "Unknown";
	return link == LINK_IWARP ? "IW" : "IB";
}

static void print_title(const struct banner *banner, const struct test_side *side)
{
	static const char *const verbs[OP_COUNT] = { "Send",
						     "Send_imm",
						     "RDMA_Write",
						     "RDMA_Write_imm",
						     "RDMA_Read",
						     "Atomic FETCH_AND_ADD",
						     "Atomic CMP_AND_SWAP" };
	const struct settings *s = side->cfg.settings;
	const struct perftest_params *p = banner->params;
	const char *vector = FORMAT("%s_comp%" PRIu64, side->rails->device.port.device, s->comp_vector);
	char *title = FORMAT("%s %s%s%s %sTest", verbs[p->op], p->bidir ? "Bidirectional " : "",
			     s->batch > 1 ? "Post List " : "", p->test == TEST_BW ? "BW" : "Latency",
			     p->multicast ? "Multicast " : "");
	json_t *spaced = json_string(title);

	for (char *space; (space = strchr(title, ' '));)
		*space = '_';
	/* clang-format off */
	const struct banner_item items[] = {
		{ NULL, RULE "                    ", spaced, "\n" },
		{ "test", NULL, json_string(title) },
		{ "Test with events", NULL, text_to_json(FORMAT("Using_%s", vector)), .omitted = !s->events },
		{ NULL, " Test with events. Using ", text_to_json(vector), "\n", .omitted = !s->events },
		{ "MultiCast_runs", NULL, json_string("on_UD"), .omitted = !p->multicast },
		{ NULL, " MultiCast runs on ", json_string("UD"), "!\n", .omitted = !p->multicast },
	};
	/* clang-format on */

	print_items(banner, items, ARRAY_SIZE(items));
}

static void print_features(const struct banner *banner, const struct test_side *side,
			   const struct effective_settings *effective)
{
	const struct port *port = &side->rails->device.port;
	const struct settings *s = side->cfg.settings;
	const struct perftest_params *p = banner->params;
	bool client = plays_client(banner->options);
	uint64_t cq_mod =
		rules_cq_mod(s, banner->options, p->sweep ? SWEEP_FIRST_BYTES : side->cfg.size_bytes);
	/* clang-format off */
	const struct banner_item items[] = {
		{ "Dual_port", " Dual-port       : ", on_off(false), "\t\t" },
		{ "Device", "Device         : ", text_to_json(port->device), "\n" },
		{ "Number_of_qps", " Number of qps   : ", number(params_qp_count(p)), "\t\t" },
		{ "Transport_type", "Transport type : ", json_string(transport_name(port->link)), "\n" },
		{ "Connection_type", " Connection type : ", json_string(qp_types[p->qp_type].label), "\t\t" },
		{ "Using_SRQ", "Using SRQ      : ", on_off(s->srq), "\n" },
		{ "PCIe_relax_order", " PCIe relax order: ", on_off(effective->relaxed_ordering.value), "\t\t" },
		{ NULL, "Lock-free      : ", on_off(effective->thread_domain.value), "\n" },
		{ "ibv_wr_API", " ibv_wr* API     : ", on_off(strcmp(effective->post_api, "wr") == 0), "\t\t" },
		{ NULL, "Using Enhanced Reorder      : ", on_off(false), "\n" },
		{ "TX_depth", " TX depth        : ", number(given_or(s->depth, 1)), "\n", .omitted = !client && !p->bidir },
		{ "Post_List", " Post List       : ", number(s->batch), "\n", .omitted = s->batch <= 1 },
		{ "Recv_Post_List", " Recv Post List  : ", number(s->recv_batch), "\n", .omitted = s->recv_batch <= 1 },
		{ "RX_depth", " RX depth        : ", number(side->cfg.recv_depth), "\n",
		  .omitted = !op_takes_receive(p->op) || (client && !p->bidir) },
		{ "CQ_Moderation", " CQ Moderation   : ", number(cq_mod), "\n", .omitted = p->test != TEST_BW },
		{ NULL, " CQE Poll Batch  : ", s->poll_batch ? number(s->poll_batch) : json_string("Dynamic"), "\n",
		  .omitted = p->test != TEST_BW },
	};
	/* clang-format on */

	print_items(banner, items, ARRAY_SIZE(items));
}

/* The device is asked only for what the messages need, and if it grants that, the limit holds as given. */
static uint64_t inline_limit(const struct test_config *cfg, const struct effective_settings *effective)
{
	uint64_t granted = effective->inline_bytes.value;

	return granted && granted >= cfg->largest_bytes ? cfg->settings->inline_bytes : granted;
}

static void print_path(const struct banner *banner, const struct test_side *side,
		       const struct effective_settings *effective)
{
	const struct port *port = &side->rails->device.port;
	const struct options *o = banner->options;
	bool tos = o->tos != UNSET, fetches = op_fetches(side->cfg.op);
	uint64_t reads = effective->reads.value ?: side->threads[0].ours->reads;
	/* clang-format off */
	const struct banner_item items[] = {
		{ "Mtu", " Mtu             : ", number(effective->mtu.value), "[B]\n" },
		{ "Link_type", " Link type       : ", json_string(port->link == LINK_IB || port->link == LINK_EFA ? "IB" : "Ethernet"), "\n" },
		{ "GID_index", " GID index       : ", number(port->gid_index), "\n", .omitted = !uses_gid(o, port) },
		{ "Outstand_reads", " Outstand reads  : ", number(reads), "\n", .omitted = !fetches },
		{ "Max_inline_data", " Max inline data : ", number(inline_limit(&side->cfg, effective)), "[B]\n",
		  .omitted = fetches },
		{ "rdma_cm_QPs", " rdma_cm QPs\t : ", on_off(o->cm_queues), "\n" },
		{ "cuda_device", NULL, number(o->cuda_device), .omitted = o->cuda_device == UNSET },
		{ "Use_ROCm_memory", o->rocm_device == UNSET ? NULL : " Use ROCm memory : ", on_off(o->rocm_device != UNSET), "\n" },
		{ "Use_MUSA_memory", NULL, on_off(false) },
		{ "Data_ex_method", " Data ex. method : ", json_string(o->cm_queues || o->cm_control ? "rdma_cm" : "Ethernet"),
		  tos ? "" : "\n" },
		{ "TOS", " \tTOS    : ", number(o->tos), "\n", .omitted = !tos },
	};
	/* clang-format on */

	print_items(banner, items, ARRAY_SIZE(items));
}

static void print_addresses(const struct banner *banner, const struct test_side *side, bool local)
{
	const struct address *address = local ? side->threads[0].ours : side->threads[0].theirs;
	const struct port *port = local ? &side->rails->device.port : &side->rails->device.peer;
	const struct in6_addr *group = &side->cfg.settings->multicast;
	bool joined = local && ip_is_set(group),
	     by_hand = !banner->options->cm_queues && !banner->options->cm_control;
	enum op op = side->cfg.op;

	for (uint64_t index = 0; index < params_qp_count(banner->params); index++) {
		const struct queue_address *q = &address->queues[index % address->queue_count];
		bool is_target = params_is_xrc_target(banner->params, index,
						      local ? side->cfg.sends : side->cfg.peer_sends);
		uint32_t qpn = is_target ? q->target_number : q->number;

		printf(" %s address: LID %#04x QPN 0x%04x PSN 0x%04x", local ? "local" : "remote", port->lid,
		       joined ? MULTICAST_QPN : qpn, q->psn);
		if (by_hand && op == OP_READ)
			printf(" OUT %#04x", address->reads);
		if (by_hand && (op == OP_READ || op == OP_WRITE))
			printf(" RKey 0x%06" PRIx64 " VAddr 0x%014" PRIx64, q->key, q->memory);
		if (qp_types[banner->params->qp_type].one_way)
			printf(" SRQn %#08x", q->srq_number);
		putchar('\n');
		if (!uses_gid(banner->options, &side->rails->device.port))
			continue;
		fputs(banner->params->multicast && local != plays_client(banner->options) ? " MGID: "
											  : " GID: ",
		      stdout);
		for (size_t i = 0; i < sizeof *group; i++)
			printf("%02d%c", (joined ? group : &port->gid)->s6_addr[i],
			       i + 1 < sizeof *group ? ':' : '\n');
	}
}

void banner_print(const struct banner *banner, const struct test_side *side)
{
	const struct worker *worker = side->threads[0].worker;
	struct effective_settings effective = side_settings(side);
	enum memory_kind memory = settings_memory(side->cfg.settings);
	int numa_node = numa_available() < 0 ? -1 : numa_node_of_cpu((int)side->threads[0].cpu);

	/* In hexadecimal, as scripts find their row by the message size. */
	if (banner->options->output == OUTPUT_FULL && memory_is_gpu(memory))
		printf("Allocated %#zx bytes of GPU buffer on %s device %d\n",
		       worker->source.bytes + worker->target.bytes,
		       memory_family(memory) == MEMORY_ROCM ? "ROCm" : "CUDA", memory_gpu_index(memory));
	print_title(banner, side);
	print_features(banner, side, &effective);
	print_path(banner, side, &effective);
	if (banner->options->output != OUTPUT_FULL)
		return;
	if (banner->options->cm_queues && !plays_client(banner->options))
		fputs(RULE " Waiting for client rdma_cm QP to connect\n"
			   " Please run the same command with the IB/RoCE interface IP\n",
		      stdout);
	if (numa_node >= 0)
		printf(" NUMA node       : %d\n", numa_node);
	fputs(RULE, stdout);
	print_addresses(banner, side, true);
	print_addresses(banner, side, false);
}
