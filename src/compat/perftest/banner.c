/* SPDX-License-Identifier: BSD-2-Clause */
/* The banner, whose facts the JSON file repeats, and the lines that give the queues' addresses. */
#include "compat/perftest/run.h"
#include "result/result.h"
#include "util/text.h"

#include <inttypes.h>
#include <numa.h>
#include <string.h>

/* Each line or half-line is printed as @label, the value, and @tail. With a @key it is also in the file. */
static void fact(struct sheet *sheet, const char *key, const char *label, json_t *value, const char *tail)
{
	if (sheet_is_full(sheet) && label && json_is_string(value))
		printf("%s%s%s", label, json_string_value(value), tail);
	else if (sheet_is_full(sheet) && label)
		printf("%s%" JSON_INTEGER_FORMAT "%s", label, json_integer_value(value), tail);
	if (key)
		json_object_set(sheet->info, key, value);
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

static void print_title(struct sheet *sheet, const struct end *end)
{
	static const char *const verbs[OP_COUNT] = { "Send",
						     "Send_imm",
						     "RDMA_Write",
						     "RDMA_Write_imm",
						     "RDMA_Read",
						     "Atomic FETCH_AND_ADD",
						     "Atomic CMP_AND_SWAP" };
	const struct settings *s = end->shape.settings;
	const struct terms *t = sheet->terms;
	char title[96], events[128];

	snprintf(title, sizeof title, "%s %s%s%s %sTest", verbs[t->op], t->bidir ? "Bidirectional " : "",
		 s->batch > 1 ? "Post List " : "", t->test == TEST_BW ? "BW" : "Latency",
		 t->multicast ? "Multicast " : "");
	fact(sheet, NULL, RULE "                    ", json_string(title), "\n");
	for (char *space; (space = strchr(title, ' '));)
		*space = '_';
	fact(sheet, "test", NULL, json_string(title), NULL);
	if (s->events) {
		snprintf(events, sizeof events, "Using_%s_comp%u", end->station->device.port.device,
			 s->tuning.completion_vector);
		fact(sheet, "Test with events", NULL, text_to_json(events), NULL);
		fact(sheet, NULL, " Test with events. Using ", text_to_json(strchr(events, '_') + 1), "\n");
	}
	if (t->multicast) {
		fact(sheet, "MultiCast_runs", NULL, json_string("on_UD"), NULL);
		fact(sheet, NULL, " MultiCast runs on ", json_string("UD"), "!\n");
	}
}

static void print_features(struct sheet *sheet, const struct end *end, const json_t *effective)
{
	const struct port *port = &end->station->device.port;
	const struct terms *t = sheet->terms;

	fact(sheet, "Dual_port", " Dual-port       : ", on_off(false), "\t\t");
	fact(sheet, "Device", "Device         : ", text_to_json(port->device), "\n");
	fact(sheet, "Number_of_qps", " Number of qps   : ", number(t->queues), "\t\t");
	fact(sheet, "Transport_type",
	     "Transport type : ", json_string(port->link == LINK_IWARP ? "IW" : "IB"), "\n");
	fact(sheet, "Connection_type", " Connection type : ", json_string(connection_names[t->qp_type]),
	     "\t\t");
	fact(sheet, "Using_SRQ", "Using SRQ      : ", on_off(end->shape.settings->srq), "\n");
	fact(sheet, "PCIe_relax_order",
	     " PCIe relax order: ", on_off(json_is_true(json_object_get(effective, "relaxed_ordering"))),
	     "\t\t");
	fact(sheet, NULL,
	     "Lock-free      : ", on_off(json_is_true(json_object_get(effective, "thread_domain"))), "\n");
	fact(sheet, "ibv_wr_API",
	     " ibv_wr* API     : ", on_off(strcmp(text_at(effective, "post_api"), "wr") == 0), "\t\t");
	fact(sheet, NULL, "Using Enhanced Reorder      : ", on_off(false), "\n");
}

static void print_queues(struct sheet *sheet, const struct end *end)
{
	const struct settings *s = end->shape.settings;
	const struct terms *t = sheet->terms;
	bool client = plays_client(sheet->options);

	if (client || t->bidir)
		fact(sheet, "TX_depth", " TX depth        : ", number(given_or(s->depth, 1)), "\n");
	if (s->batch > 1)
		fact(sheet, "Post_List", " Post List       : ", number(s->batch), "\n");
	if (s->tuning.recv_batch > 1)
		fact(sheet, "Recv_Post_List", " Recv Post List  : ", number(s->tuning.recv_batch), "\n");
	if (op_takes_receive(t->op) && (!client || t->bidir))
		fact(sheet, "RX_depth", " RX depth        : ", number(end->shape.recv_depth), "\n");
	if (t->test != TEST_BW)
		return;
	fact(sheet, "CQ_Moderation", " CQ Moderation   : ",
	     number(rules_cq_mod(s, sheet->options, t->sweep ? SWEEP_FIRST_BYTES : end->shape.size_bytes)),
	     "\n");
	fact(sheet, NULL, " CQE Poll Batch  : ",
	     s->tuning.poll_batch ? number(s->tuning.poll_batch) : json_string("Dynamic"), "\n");
}

static bool shows_gid(const struct sheet *sheet, const struct port *port)
{
	return port->link != LINK_IB || sheet->options->gid_index != UNSET;
}

/* The device is asked only for what the messages need, and if it grants that, the limit holds as given. */
static uint64_t inline_limit(const struct shape *shape, const json_t *effective)
{
	uint64_t granted = (uint64_t)number_at(effective, "inline_bytes");

	return granted && granted >= shape->largest_bytes ? shape->settings->inline_bytes : granted;
}

static void print_path(struct sheet *sheet, const struct end *end, const json_t *effective)
{
	const struct port *port = &end->station->device.port;
	const struct options *o = sheet->options;
	bool tos = o->tos != UNSET;

	fact(sheet, "Mtu", " Mtu             : ", number((uint64_t)number_at(effective, "mtu")), "[B]\n");
	fact(sheet, "Link_type",
	     " Link type       : ", json_string(port->link == LINK_IB ? "IB" : "Ethernet"), "\n");
	if (shows_gid(sheet, port))
		fact(sheet, "GID_index", " GID index       : ", number(port->gid_index), "\n");
	if (op_fetches(end->shape.op))
		fact(sheet, "Outstand_reads", " Outstand reads  : ",
		     number((uint64_t)number_at(effective, "reads") ?: end->strands[0].ours->reads), "\n");
	else
		fact(sheet, "Max_inline_data",
		     " Max inline data : ", number(inline_limit(&end->shape, effective)), "[B]\n");
	fact(sheet, "rdma_cm_QPs", " rdma_cm QPs\t : ", on_off(o->cm_queues), "\n");
	if (o->gpu != UNSET)
		fact(sheet, "cuda_device", NULL, number(o->gpu), NULL);
	fact(sheet, "Use_ROCm_memory", NULL, on_off(false), NULL);
	fact(sheet, "Use_MUSA_memory", NULL, on_off(false), NULL);
	fact(sheet, "Data_ex_method",
	     " Data ex. method : ", json_string(o->cm_queues || o->cm_control ? "rdma_cm" : "Ethernet"),
	     tos ? "" : "\n");
	if (tos)
		fact(sheet, "TOS", " \tTOS    : ", number(o->tos), "\n");
}

static void print_addresses(const struct sheet *sheet, const struct end *end, bool local)
{
	const struct address *address = local ? end->strands[0].ours : end->strands[0].theirs;
	const struct port *port = local ? &end->station->device.port : &end->station->device.peer;
	const struct in6_addr *group = &end->shape.settings->tuning.multicast;
	bool joined = local && ip_is_set(group),
	     by_hand = !sheet->options->cm_queues && !sheet->options->cm_control;
	enum op op = end->shape.op;

	for (const struct queue_address *q = address->queues; q < address->queues + address->queue_count;
	     q++) {
		printf(" %s address: LID %#04x QPN 0x%04x PSN 0x%04x", local ? "local" : "remote", port->lid,
		       joined ? MULTICAST_QPN : q->number, q->psn);
		if (by_hand && op == OP_READ)
			printf(" OUT %#04x", address->reads);
		if (by_hand && (op == OP_READ || op == OP_WRITE))
			printf(" RKey 0x%06" PRIx64 " VAddr 0x%014" PRIx64, q->key, q->memory);
		putchar('\n');
		if (!shows_gid(sheet, &end->station->device.port))
			continue;
		fputs(sheet->terms->multicast && local != plays_client(sheet->options) ? " MGID: " : " GID: ",
		      stdout);
		for (size_t i = 0; i < sizeof *group; i++)
			printf("%02d%c", (joined ? group : &port->gid)->s6_addr[i],
			       i + 1 < sizeof *group ? ':' : '\n');
	}
}

void banner_print(struct sheet *sheet, const struct end *end)
{
	const struct lane *lane = end->strands[0].lane;
	json_t *effective = end_settings(end);
	int node = numa_available() < 0 ? -1 : numa_node_of_cpu((int)end->strands[0].cpu);

	/* In hexadecimal, as scripts find their row by the message size. */
	if (sheet_is_full(sheet) && sheet->options->gpu != UNSET)
		printf("Allocated %#zx bytes of GPU buffer on CUDA device %d\n",
		       lane->source.bytes + lane->target.bytes, (int)sheet->options->gpu);
	print_title(sheet, end);
	print_features(sheet, end, effective);
	print_queues(sheet, end);
	print_path(sheet, end, effective);
	json_decref(effective);
	if (!sheet_is_full(sheet))
		return;
	if (sheet->options->cm_queues && !plays_client(sheet->options))
		fputs(RULE " Waiting for client rdma_cm QP to connect\n"
			   " Please run the same command with the IB/RoCE interface IP\n",
		      stdout);
	if (node >= 0)
		printf(" NUMA node       : %d\n", node);
	fputs(RULE, stdout);
	print_addresses(sheet, end, true);
	print_addresses(sheet, end, false);
}
