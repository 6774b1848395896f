/* SPDX-License-Identifier: BSD-2-Clause */
/* The banner, whose facts the JSON file repeats, and the lines that give the queues' addresses. */
#include "compat/perftest/run.h"
#include "result/result.h"
#include "util/text.h"

#include <inttypes.h>
#include <numa.h>
#include <string.h>

/* Each line or half-line is printed as @label, the value, and @tail. With a @key it is also in the file. */
static void fact(struct perftest_output *output, const char *key, const char *label, json_t *value,
		 const char *tail)
{
	if (output_is_full(output) && label && json_is_string(value))
		printf("%s%s%s", label, json_string_value(value), tail);
	else if (output_is_full(output) && label)
		printf("%s%" JSON_INTEGER_FORMAT "%s", label, json_integer_value(value), tail);
	if (key)
		json_object_set(output->info, key, value);
	json_decref(value);
}

static json_t *on_off(bool on)
{
	return json_string(on ? "ON" : "OFF");
}

static json_t *number(uint64_t value)
{
	return json_integer((json_int_t)value);
}

static void print_title(struct perftest_output *output, const struct test_side *side)
{
	static const char *const verbs[OP_COUNT] = { "Send",
						     "Send_imm",
						     "RDMA_Write",
						     "RDMA_Write_imm",
						     "RDMA_Read",
						     "Atomic FETCH_AND_ADD",
						     "Atomic CMP_AND_SWAP" };
	const struct settings *s = side->cfg.settings;
	const struct perftest_params *t = output->params;
	char title[96], events[128];

	snprintf(title, sizeof title, "%s %s%s%s %sTest", verbs[t->op], t->bidir ? "Bidirectional " : "",
		 s->batch > 1 ? "Post List " : "", t->test == TEST_BW ? "BW" : "Latency",
		 t->multicast ? "Multicast " : "");
	fact(output, NULL, RULE "                    ", json_string(title), "\n");
	for (char *space; (space = strchr(title, ' '));)
		*space = '_';
	fact(output, "test", NULL, json_string(title), NULL);
	if (s->events) {
		snprintf(events, sizeof events, "Using_%s_comp%u", side->node->rails->device.port.device,
			 (unsigned)s->comp_vector);
		fact(output, "Test with events", NULL, text_to_json(events), NULL);
		fact(output, NULL, " Test with events. Using ", text_to_json(strchr(events, '_') + 1), "\n");
	}
	if (t->multicast) {
		fact(output, "MultiCast_runs", NULL, json_string("on_UD"), NULL);
		fact(output, NULL, " MultiCast runs on ", json_string("UD"), "!\n");
	}
}

static void print_features(struct perftest_output *output, const struct test_side *side,
			   const struct effective_settings *effective)
{
	const struct port *port = &side->node->rails->device.port;
	const struct perftest_params *t = output->params;

	fact(output, "Dual_port", " Dual-port       : ", on_off(false), "\t\t");
	fact(output, "Device", "Device         : ", text_to_json(port->device), "\n");
	fact(output, "Number_of_qps", " Number of qps   : ", number(t->queues), "\t\t");
	fact(output, "Transport_type",
	     "Transport type : ", json_string(port->link == LINK_IWARP ? "IW" : "IB"), "\n");
	fact(output, "Connection_type", " Connection type : ", json_string(connection_names[t->qp_type]),
	     "\t\t");
	fact(output, "Using_SRQ", "Using SRQ      : ", on_off(side->cfg.settings->srq), "\n");
	fact(output, "PCIe_relax_order", " PCIe relax order: ", on_off(effective->relaxed_ordering.value),
	     "\t\t");
	fact(output, NULL, "Lock-free      : ", on_off(effective->thread_domain.value), "\n");
	fact(output, "ibv_wr_API", " ibv_wr* API     : ", on_off(strcmp(effective->post_api, "wr") == 0),
	     "\t\t");
	fact(output, NULL, "Using Enhanced Reorder      : ", on_off(false), "\n");
}

static void print_queues(struct perftest_output *output, const struct test_side *side)
{
	const struct settings *s = side->cfg.settings;
	const struct perftest_params *t = output->params;
	bool client = plays_client(output->options);

	if (client || t->bidir)
		fact(output, "TX_depth", " TX depth        : ", number(given_or(s->depth, 1)), "\n");
	if (s->batch > 1)
		fact(output, "Post_List", " Post List       : ", number(s->batch), "\n");
	if (s->tuning.recv_batch > 1)
		fact(output, "Recv_Post_List", " Recv Post List  : ", number(s->tuning.recv_batch), "\n");
	if (op_takes_receive(t->op) && (!client || t->bidir))
		fact(output, "RX_depth", " RX depth        : ", number(side->cfg.recv_depth), "\n");
	if (t->test != TEST_BW)
		return;
	fact(output, "CQ_Moderation", " CQ Moderation   : ",
	     number(rules_cq_mod(s, output->options, t->sweep ? SWEEP_FIRST_BYTES : side->cfg.size_bytes)),
	     "\n");
	fact(output, NULL, " CQE Poll Batch  : ",
	     s->tuning.poll_batch ? number(s->tuning.poll_batch) : json_string("Dynamic"), "\n");
}

static bool shows_gid(const struct perftest_output *output, const struct port *port)
{
	return port->link != LINK_IB || output->options->gid_index != UNSET;
}

/* The device is asked only for what the messages need, and if it grants that, the limit holds as given. */
static uint64_t inline_limit(const struct test_config *cfg, const struct effective_settings *effective)
{
	uint64_t granted = effective->inline_bytes.value;

	return granted && granted >= cfg->largest_bytes ? cfg->settings->inline_bytes : granted;
}

static void print_path(struct perftest_output *output, const struct test_side *side,
		       const struct effective_settings *effective)
{
	const struct port *port = &side->node->rails->device.port;
	const struct options *o = output->options;
	bool tos = o->tos != UNSET;

	fact(output, "Mtu", " Mtu             : ", number(effective->mtu.value), "[B]\n");
	fact(output, "Link_type",
	     " Link type       : ", json_string(port->link == LINK_IB ? "IB" : "Ethernet"), "\n");
	if (shows_gid(output, port))
		fact(output, "GID_index", " GID index       : ", number(port->gid_index), "\n");
	if (op_fetches(side->cfg.op))
		fact(output, "Outstand_reads",
		     " Outstand reads  : ", number(effective->reads.value ?: side->threads[0].ours->reads),
		     "\n");
	else
		fact(output, "Max_inline_data",
		     " Max inline data : ", number(inline_limit(&side->cfg, effective)), "[B]\n");
	fact(output, "rdma_cm_QPs", " rdma_cm QPs\t : ", on_off(o->cm_queues), "\n");
	if (o->gpu != UNSET)
		fact(output, "cuda_device", NULL, number(o->gpu), NULL);
	fact(output, "Use_ROCm_memory", NULL, on_off(false), NULL);
	fact(output, "Use_MUSA_memory", NULL, on_off(false), NULL);
	fact(output, "Data_ex_method",
	     " Data ex. method : ", json_string(o->cm_queues || o->cm_control ? "rdma_cm" : "Ethernet"),
	     tos ? "" : "\n");
	if (tos)
		fact(output, "TOS", " \tTOS    : ", number(o->tos), "\n");
}

static void print_addresses(const struct perftest_output *output, const struct test_side *side, bool local)
{
	const struct address *address = local ? side->threads[0].ours : side->threads[0].theirs;
	const struct port *port = local ? &side->node->rails->device.port : &side->node->rails->device.peer;
	const struct in6_addr *group = &side->cfg.settings->tuning.multicast;
	bool joined = local && ip_is_set(group),
	     by_hand = !output->options->cm_queues && !output->options->cm_control;
	enum op op = side->cfg.op;

	for (const struct queue_address *q = address->queues; q < address->queues + address->queue_count;
	     q++) {
		printf(" %s address: LID %#04x QPN 0x%04x PSN 0x%04x", local ? "local" : "remote", port->lid,
		       joined ? MULTICAST_QPN : q->number, q->psn);
		if (by_hand && op == OP_READ)
			printf(" OUT %#04x", address->reads);
		if (by_hand && (op == OP_READ || op == OP_WRITE))
			printf(" RKey 0x%06" PRIx64 " VAddr 0x%014" PRIx64, q->key, q->memory);
		putchar('\n');
		if (!shows_gid(output, &side->node->rails->device.port))
			continue;
		fputs(output->params->multicast && local != plays_client(output->options) ? " MGID: "
											  : " GID: ",
		      stdout);
		for (size_t i = 0; i < sizeof *group; i++)
			printf("%02d%c", (joined ? group : &port->gid)->s6_addr[i],
			       i + 1 < sizeof *group ? ':' : '\n');
	}
}

void banner_print(struct perftest_output *output, const struct test_side *side)
{
	const struct worker *worker = side->threads[0].worker;
	struct effective_settings effective = side_settings(side);
	int numa_node = numa_available() < 0 ? -1 : numa_node_of_cpu((int)side->threads[0].cpu);

	/* In hexadecimal, as scripts find their row by the message size. */
	if (output_is_full(output) && output->options->gpu != UNSET)
		printf("Allocated %#zx bytes of GPU buffer on CUDA device %d\n",
		       worker->source.bytes + worker->target.bytes, (int)output->options->gpu);
	print_title(output, side);
	print_features(output, side, &effective);
	print_queues(output, side);
	print_path(output, side, &effective);
	if (!output_is_full(output))
		return;
	if (output->options->cm_queues && !plays_client(output->options))
		fputs(RULE " Waiting for client rdma_cm QP to connect\n"
			   " Please run the same command with the IB/RoCE interface IP\n",
		      stdout);
	if (numa_node >= 0)
		printf(" NUMA node       : %d\n", numa_node);
	fputs(RULE, stdout);
	print_addresses(output, side, true);
	print_addresses(output, side, false);
}
