/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of settings, and how they travel to the far end. */
#include "config/settings.h"

#include "util/text.h"

#include <string.h>

const char *const op_names[] = { "send", "send-imm",  "write",	  "write-imm",
				 "read", "fetch-add", "cmp-swap", NULL };
const char *const post_api_names[] = { "auto", "classic", "wr", NULL };
const char *const clock_names[] = { "auto", "cycles", "monotonic", NULL };
const char *const skippable_checks[] = { "rate", "mtu",	    "firmware", "counters", "pfc",
					 "ecn",	 "trust",   "pcie",	"acs",	    "iommu",
					 "numa", "memlock", "gpu",	"provider", NULL };
static const char *const pace_names[] = { "even", "poisson", NULL };
/* In Gb/s, in the order of enum ibv_rate, which has no 1. */
static const char *const static_rate_names[] = { "max", "",    "2.5", "10", "30", "5",	 "20",	"40",
						 "60",	"80",  "120", "14", "56", "112", "168", "25",
						 "100", "200", "300", "28", "50", "400", "600", NULL };

#define YEAR (SECOND * 86400 * 366)
#define MAX_COUNT 100000000000000ULL /* times MAX_QUEUES, it still fits 63 bits */

#define AT(field) .offset = offsetof(struct settings, field)
#define FLAG(field) OPTION_FLAG, AT(field)
#define TEXT(field) OPTION_TEXT, AT(field)
#define WORD(field, names) OPTION_WORD, AT(field), .words = (names)
#define NUMBER(field, least, most) OPTION_NUMBER, AT(field), .min = (least), .max = (most), .value = "N"
#define TIME(field, most) OPTION_NUMBER, AT(field), UNIT_NS, MILLISECOND, (most), .value = "TIME"
#define BYTES(field, least, most) OPTION_NUMBER, AT(field), UNIT_BYTES, (least), (most), .value = "BYTES"
#define NUMBERS(field, least, most) OPTION_NUMBERS, AT(field), .min = (least), .max = (most), .value = "LIST"
#define SHARED .flags = OPTION_TRAVELS
#define WORKLOAD .flags = OPTION_TRAVELS | OPTION_PARAM
#define VERBS_WORKLOAD .flags = OPTION_TRAVELS | OPTION_PARAM | OPTION_VERBS
#define VERBS_SHARED .flags = OPTION_TRAVELS | OPTION_VERBS

/* clang-format off */
const struct option_row work_options[] = {
	{ "op", OPTION_WORDS, AT(ops), .words = op_names, .value = "LIST", .flags = OPTION_CLUSTER,
	  .help = "send, send-imm, write, write-imm, read, fetch-add, cmp-swap, or all" },
	{ "size", NUMBERS(sizes, 1, MAX_MESSAGE_BYTES), .unit = UNIT_BYTES, .flags = OPTION_CLUSTER,
	  .help = "Message sizes: 8, 4k,1M, or 2..8M for the powers of two between" },
	{ "repeat", NUMBER(repeat, 1, 1000), .preset = "1", SHARED | OPTION_CONNECT | OPTION_REGISTER,
	  .help = "Measure each row this many times, each on new QPs" },
	{ 0 },
};

const struct option_row length_options[] = {
	{ "count", NUMBER(count, 1, MAX_COUNT), SHARED | OPTION_CLUSTER,
	  .help = "Measured operations per QP" },
	{ "time", TIME(time_ns, YEAR), SHARED | OPTION_CLUSTER,
	  .help = "Measured time per row" },
	{ "warmup", OPTION_AMOUNT, AT(warmup), .max = MAX_COUNT, .value = "N|TIME", SHARED | OPTION_CLUSTER,
	  .help = "Unmeasured work first (at most 1000 operations and 100ms)" },
	{ "reverse", FLAG(reverse), WORKLOAD, .help = "The far end sends" },
	{ "verify", FLAG(verify), WORKLOAD | OPTION_CLUSTER, .help = "Check every delivered byte; the figures include that work" },
	{ 0 },
};

const struct option_row workload_options[] = {
	{ "rate", NUMBERS(rates, 0, UNSET), .unit = UNIT_RATE,
	  .help = "Send on a schedule: messages a second (50k) or bits (10Gbps), in all" },
	{ "pace", WORD(pace, pace_names), .preset = "even", WORKLOAD, .help = "How --rate spaces the messages" },
	{ "depth", NUMBER(depth, 1, 65536), WORKLOAD | OPTION_CLUSTER,
	  .help = "Operations in flight per QP (128, or 8MiB of them if fewer)" },
	{ "interval", TIME(interval_ns, YEAR), SHARED, .help = "Also print a row for each interval as it ends" },
	{ "forever", FLAG(forever), SHARED, .help = "Run until interrupted" },
	{ "sge", NUMBER(sge, 1, 64), .preset = "1", VERBS_WORKLOAD, .help = "Scatter entries per request" },
	{ "working-set", BYTES(working_set, 1, 1024 * GIB), WORKLOAD,
	  .help = "How much memory the messages walk through, at each end" },
	{ "registrations", NUMBER(registrations, 1, MAX_QUEUES), VERBS_WORKLOAD,
	  .help = "Register that memory in this many pieces; a multiple of --queues" },
	{ 0 },
};

const struct option_row latency_options[] = {
	{ "stamp-every", NUMBER(stamp_every, 1, 1000000), WORKLOAD,
	  .help = "One time stamp per N exchanges; samples are then means of N" },
	{ "gap", OPTION_NUMBER, AT(gap_ns), UNIT_NS, 0, 3600 * SECOND, .value = "TIME", .preset = "0", WORKLOAD,
	  .help = "Pause before each exchange; the pause is in no sample" },
	{ "load", FLAG(load), SHARED, .help = "Measure idle, and then beside a stream of writes" },
	{ "load-size", BYTES(load_size, 1, MAX_MESSAGE_BYTES), .preset = "64KiB", WORKLOAD, .help = "Their size" },
	{ "load-tclass", NUMBER(load_tclass, 0, 255), VERBS_WORKLOAD,
	  .help = "Their traffic class (that of --tclass)" },
	{ "load-sl", NUMBER(load_sl, 0, 15), VERBS_WORKLOAD,
	  .help = "Their service level (that of --sl)" },
	{ 0 },
};

const struct option_row bandwidth_options[] = {
	{ "bidir", FLAG(bidir), WORKLOAD | OPTION_CLUSTER, .help = "Both ends send" },
	{ "mix", OPTION_WEIGHED, AT(mix), UNIT_BYTES, 1, MAX_MESSAGE_BYTES, .value = "LIST", WORKLOAD,
	  .help = "Sizes with their weights, in place of --size: 64:70,4k:25,1M:5" },
	{ "batch", NUMBER(batch, 1, 4096), .preset = "1", VERBS_WORKLOAD | OPTION_CLUSTER,
	  .help = "Requests per post" },
	{ "signal-every", NUMBER(signal_every, 1, 65536), VERBS_WORKLOAD | OPTION_CLUSTER,
	  .help = "Requests per completion (half the depth, or 256KiB of them if fewer)" },
	{ "burst", NUMBER(burst, 1, 65536), .preset = "1", WORKLOAD,
	  .help = "With --rate, messages that a QP sends back to back; at least --batch" },
	{ "credits", FLAG(credits), VERBS_WORKLOAD,
	  .help = "Send only what the receiver has announced room for (always on iWARP)" },
	{ 0 },
};

const struct option_row path_options[] = {
	{ "device", TEXT(device), .value = "NAME", .flags = OPTION_CONNECT | OPTION_DOCTOR | OPTION_REGISTER,
	  .help = "A verbs device (mlx5_0, mlx5_0:2), fi:PROVIDER[/DOMAIN], several with commas, or all" },
	{ "peer-device", TEXT(peer_device), .value = "NAME", .flags = OPTION_CONNECT | OPTION_DOCTOR,
	  .help = "The far end's device" },
	{ "interface", TEXT(interface), .value = "NAME", .flags = OPTION_CONNECT | OPTION_DOCTOR,
	  .help = "The network interface to test, if not the one that reaches HOST" },
	{ "cm", FLAG(cm), VERBS_WORKLOAD | OPTION_CLUSTER,
	  .help = "Connect through rdma_cm (always on iWARP)" },
	{ "gid", NUMBER(gid, 0, 255), VERBS_SHARED | OPTION_CONNECT | OPTION_DOCTOR | OPTION_CLUSTER,
	  .help = "GID index (a pair that matches is chosen)" },
	{ "peer-gid", NUMBER(peer_gid, 0, 255), .flags = OPTION_VERBS | OPTION_CONNECT | OPTION_DOCTOR,
	  .help = "The far end's GID index" },
	{ "mtu", BYTES(mtu, 256, 4096), VERBS_WORKLOAD | OPTION_DOCTOR | OPTION_CLUSTER,
	  .help = "Path MTU (the smaller of the two ports')" },
	{ "sl", NUMBER(sl, 0, 15), .preset = "0", VERBS_WORKLOAD | OPTION_DOCTOR | OPTION_CLUSTER,
	  .help = "Service level" },
	{ "tclass", NUMBER(tclass, 0, 255), .preset = "0",
	  VERBS_WORKLOAD | OPTION_CONNECT | OPTION_DOCTOR | OPTION_CLUSTER,
	  .help = "Traffic class" },
	{ "pkey", NUMBER(pkey, 1, 0xffff), VERBS_SHARED | OPTION_DOCTOR | OPTION_CLUSTER,
	  .help = "Partition key, such as 0x8001 (the first in the port's table)" },
	{ "flow-label", NUMBERS(flow_labels, 0, 0xfffff), VERBS_WORKLOAD | OPTION_CLUSTER,
	  .help = "Flow labels, given to the QPs in turn" },
	{ 0 },
};

const struct option_row queue_options[] = {
	{ "qp-type", WORD(qp_type, qp_type_names), .preset = "rc", VERBS_WORKLOAD, .help = "Transport" },
	{ "queues", NUMBER(queues, 1, MAX_QUEUES), WORKLOAD, .help = "Queue pairs in all (one per thread)" },
	{ "srq", FLAG(srq), VERBS_WORKLOAD, .help = "Receive through a shared receive queue" },
	{ "events", FLAG(events), WORKLOAD, .help = "Sleep until a completion rather than spin" },
	{ "inline", BYTES(inline_bytes, 0, 4096), WORKLOAD,
	  .help = "Largest message to post inline, if the device can (220)" },
	{ "post-api", WORD(post_api, post_api_names), .preset = "auto", VERBS_WORKLOAD,
	  .help = "ibv_post_send or ibv_wr_*" },
	{ "recv-depth", NUMBER(recv_depth, 4, 1 << 20), WORKLOAD,
	  .help = "Receives kept posted per QP, or in the SRQ" },
	{ "reads", NUMBER(reads, 1, 255), VERBS_WORKLOAD,
	  .help = "Outstanding reads and atomics per QP (what both devices allow)" },
	{ "qp-timeout", NUMBER(qp_timeout, 0, 31), .preset = "14", VERBS_SHARED | OPTION_CONNECT,
	  .help = "Retransmit after 4.096us x 2^N" },
	{ "retries", NUMBER(retries, 0, 7), .preset = "7", VERBS_SHARED | OPTION_CONNECT,
	  .help = "Retransmissions before giving up" },
	{ 0 },
};

const struct option_row placement_options[] = {
	{ "threads", NUMBER(threads, 1, LIST_MAX), .preset = "1", WORKLOAD | OPTION_CONNECT | OPTION_CLUSTER,
	  .help = "Threads that share the QPs" },
	{ "cpu", NUMBERS(cpus, 0, 1023), SHARED | OPTION_CONNECT | OPTION_REGISTER | OPTION_CLUSTER,
	  .help = "CPUs to run on (near the adapter)" },
	{ "peer-cpu", NUMBERS(peer_cpus, 0, 1023), .flags = OPTION_CONNECT,
	  .help = "The far end's CPUs" },
	{ "memory", OPTION_SERIES, AT(memory), .words = memory_names, .preset = "host", WORKLOAD | OPTION_CLUSTER,
	  .value = "KIND", .help = memory_help },
	{ "peer-memory", OPTION_SERIES, AT(peer_memory), .words = peer_memory_names, .preset = "same",
	  .flags = OPTION_PARAM, .value = "KIND", .help = "The far end's kind of buffer" },
	{ "host-topology", TEXT(host_topology), .value = "FILE", .flags = OPTION_DOCTOR,
	  .help = "This host's PCIe tree, as hwloc's or NCCL's XML ($NCCL_TOPO_FILE, or else what hwloc sees)" },
	{ 0 },
};

const struct option_row tuning_options[] = {
	{ "odp", FLAG(odp), VERBS_WORKLOAD, .help = "Register the buffers for on-demand paging" },
	{ "null-mr", FLAG(null_mr), VERBS_WORKLOAD, .help = "Use a null MR in place of the local buffers" },
	{ "mr-per-qp", FLAG(mr_per_qp), VERBS_WORKLOAD, .help = "Give each QP its own MRs" },
	{ "strict-ordering", FLAG(strict_ordering), VERBS_WORKLOAD, .help = "Do not ask for relaxed PCIe ordering" },
	{ "dmabuf", FLAG(dmabuf), VERBS_WORKLOAD,
	  .help = "Register GPU memory as a dma-buf, never through a peer-memory module" },
	{ "managed", FLAG(managed), VERBS_WORKLOAD, .help = "Use CUDA's managed memory; needs --odp" },
	{ "pcie-mapping", FLAG(pcie_mapping), VERBS_WORKLOAD, .help = "Have CUDA map the dma-buf through PCIe" },
	{ "data-direct", FLAG(data_direct), VERBS_WORKLOAD,
	  .help = "Reach the dma-buf through the adapter's Data Direct port" },
	{ "unsolicited-write", FLAG(unsolicited), VERBS_WORKLOAD, .help = "On SRD, write-imm takes no receive" },
	{ "payload", NUMBER(payload_word, 0, UINT32_MAX), WORKLOAD,
	  .help = "Fill the messages with this 32-bit word, such as 0xdeadbeef" },
	{ "mmap", TEXT(mmap_path), .value = "FILE", .help = "This end's buffers are this file, which may be overwritten" },
	{ "mmap-offset", BYTES(mmap_offset, 0, INT64_MAX), .preset = "0", .help = "Where in that file they start" },
	{ "recv-batch", NUMBER(recv_batch, 0, 4096), .preset = "0", VERBS_WORKLOAD,
	  .help = "Receives per post; 0 to choose" },
	{ "poll-batch", NUMBER(poll_batch, 0, 65535), .preset = "0", VERBS_WORKLOAD,
	  .help = "Completions per poll, except in a ping-pong; 0 to choose" },
	{ "comp-vector", NUMBER(comp_vector, 0, 65535), .preset = "0", VERBS_SHARED, .help = "The CQs' completion vector" },
	{ "rnr-timer", NUMBER(rnr_timer, 0, 31), .preset = "1", VERBS_WORKLOAD,
	  .help = "The QPs' min_rnr_timer: 1 is 10us, 12 is 640us" },
	{ "hop-limit", NUMBER(hop_limit, 1, 255), .preset = "64", VERBS_SHARED, .help = "Hop limit, or TTL on RoCE v2" },
	{ "static-rate", WORD(static_rate, static_rate_names), .preset = "max", VERBS_WORKLOAD, .value = "GBPS",
	  .help = "Have the adapter limit each QP to a link rate, such as 10 or 100" },
	{ "grh", FLAG(grh), VERBS_WORKLOAD, .help = "Send a GRH even inside an InfiniBand subnet" },
	{ "pkey-index", NUMBER(pkey_index, 0, 65535), .preset = "0", VERBS_SHARED,
	  .help = "The partition, by its place in each port's table" },
	{ "multicast", OPTION_ADDRESS, AT(multicast), .value = "GID", VERBS_WORKLOAD,
	  .help = "Send datagrams to this group, which the receiver joins" },
	{ 0 },
};

const struct option_row clock_options[] = {
	{ "clock", WORD(clock, clock_names), .preset = "auto", SHARED, .help = "Time source" },
	{ 0 },
};

const struct option_row rail_options[] = {
	{ "device", OPTION_TEXT, AT(device), .value = "LIST",
	  .help = "A verbs device or fi:PROVIDER[/DOMAIN] for each rail (the ports of the fastest kind)" },
	{ "interface", OPTION_TEXT, AT(interface), .value = "LIST", .help = "A network interface for each rail" },
	{ 0 },
};

const struct option_row timeout_options[] = {
	{ "timeout", TIME(timeout_ns, YEAR), .preset = "10s", SHARED, .help = "The longest wait without progress" },
	{ 0 },
};

/* No command takes these. They are options so that they travel. */
static const struct option_row derived_options[] = {
	{ "gated", FLAG(gated), SHARED },
	{ "keeps-open", FLAG(keeps_open), SHARED },
	{ "yields", FLAG(yields), SHARED },
	{ "load-threads", NUMBER(load_threads, 1, MAX_RAILS), .preset = "1", SHARED },
	{ "all-rails", FLAG(all_rails), SHARED },
	{ 0 },
};
/* clang-format on */

static const struct option_row *const tables[] = {
	work_options,  length_options,	 latency_options, bandwidth_options,
	path_options,  workload_options, queue_options,	  placement_options,
	clock_options, timeout_options,	 tuning_options,  derived_options,
};

void settings_preset(struct settings *settings)
{
	memset(settings, 0, sizeof *settings);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		options_preset(tables[i], settings);
}

const struct option_row *settings_option(const char *name)
{
	const struct option_row *option = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(tables) && !option; i++)
		option = option_find(tables[i], name);
	return option;
}

struct settings settings_for_load(const struct settings *s)
{
	struct settings load;

	settings_preset(&load);
	load.tclass = given_or(s->load_tclass, s->tclass);
	load.sl = given_or(s->load_sl, s->sl);
	load.threads = s->load_threads;
	load.memory = s->memory;
	load.events = s->events;
	if (settings_qp(s)->reliable)
		load.qp_type = s->qp_type;
	load.reverse = s->reverse;
	load.mtu = s->mtu;
	load.gid = s->gid;
	load.grh = s->grh;
	load.hop_limit = s->hop_limit;
	load.dmabuf = s->dmabuf;
	load.pcie_mapping = s->pcie_mapping;
	load.data_direct = s->data_direct;
	load.qp_timeout = s->qp_timeout;
	load.retries = s->retries;
	load.timeout_ns = s->timeout_ns;
	return load;
}

unsigned names_in(const char *list)
{
	unsigned count = 1;

	for (; list && (list = strchr(list, ',')); list++)
		count++;
	return count;
}

bool settings_names_all(const struct settings *settings)
{
	return strcasecmp(settings->device ?: "", "all") == 0 ||
	       strcasecmp(settings->peer_device ?: "", "all") == 0;
}

unsigned rails_named(const struct settings *settings)
{
	return MAX(names_in(settings->device), names_in(settings->peer_device));
}

double settings_mean_bytes(const struct settings *s, uint64_t size_bytes)
{
	uint64_t bytes = 0, weight = 0;

	for (unsigned i = 0; i < s->mix.count; i++) {
		bytes += WEIGHED_VALUE(s->mix.item[i]) * WEIGHT_OF(s->mix.item[i]);
		weight += WEIGHT_OF(s->mix.item[i]);
	}
	return weight ? (double)bytes / (double)weight : (double)size_bytes;
}

uint64_t settings_least_bytes(const struct settings *s, uint64_t size_bytes)
{
	for (unsigned i = 0; i < s->mix.count; i++)
		size_bytes = MIN(size_bytes, WEIGHED_VALUE(s->mix.item[i]));
	return size_bytes;
}

/* The options that have @flag and are not at their default, with @dash for the dashes in their names. */
static json_t *given_with(const struct settings *settings, unsigned flag, char dash)
{
	json_t *given = json_object();

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		for_each_option(option, tables[i]) {
			char key[32];

			if (!(option->flags & flag) || option_is_default(option, settings))
				continue;
			for (char *at = TEXT_COPY(key, option->name); *at; at++)
				if (*at == '-')
					*at = dash;
			json_object_set_new(given, key, option_to_json(option, settings));
		}
	}
	return given;
}

int settings_check_fabric(const struct settings *settings, const char *device, struct error *err)
{
	json_auto_t *verbs_only = given_with(settings, OPTION_VERBS, '-');
	const char *name = json_object_iter_key(json_object_iter(verbs_only));
	bool fallback = !settings->device && !settings->peer_device &&
			(strcmp(device, "fi:shm") == 0 || strcmp(device, "fi:tcp") == 0);

	if (fallback && settings->judged)
		return fail(err, "no_device", "to judge software all the same, name it with --device",
			    "there is no RDMA adapter, and under --expect %s does not stand in for one",
			    device);
	if (name)
		return fail(err, "usage", NULL, "--%s needs a verbs device, and this test would run on %s",
			    name, device);
	return 0;
}

json_t *settings_params(const struct settings *settings)
{
	json_t *params = given_with(settings, OPTION_PARAM, '_');

	if (settings->queues == settings->threads)
		json_object_del(params, "queues");
	return params;
}

json_t *settings_for_peer(const struct settings *settings)
{
	struct settings far = *settings;

	far.cpus = settings->peer_cpus;
	far.gid = settings->peer_gid;
	far.memory = *settings_peer_memory(settings);
	far.dmabuf &= settings_on_gpu(&far);
	far.data_direct &= settings_on_gpu(&far);
	far.managed &= memory_family(settings_memory(&far)) == MEMORY_CUDA;
	far.pcie_mapping &= memory_family(settings_memory(&far)) == MEMORY_CUDA;
	return given_with(&far, OPTION_TRAVELS, '-');
}

int settings_from_peer(struct settings *settings, json_t *json, struct error *err)
{
	const char *name;
	json_t *value;

	settings_preset(settings);
	json_object_foreach(json, name, value) {
		const struct option_row *option = settings_option(name);

		if (!option || !(option->flags & OPTION_TRAVELS))
			return fail(err, "refused", "upgrade the server, or leave the option out",
				    "this server does not take the setting '%.40s'", name);
		if (option_set_json(option, settings, value, err))
			return -1;
	}
	return 0;
}
