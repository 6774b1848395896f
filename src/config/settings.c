/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of settings, the rules between them, and their JSON. */
#include "config/settings.h"

#include "util/text.h"

#include <inttypes.h>
#include <string.h>

const char *const op_names[] = { "send", "send-imm",  "write",	  "write-imm",
				 "read", "fetch-add", "cmp-swap", NULL };
const char *const post_api_names[] = { "auto", "classic", "wr", NULL };
#define MEMORY_NAMES                                                                                         \
	"host", "huge", "cuda:0", "cuda:1", "cuda:2", "cuda:3", "cuda:4", "cuda:5", "cuda:6", "cuda:7",      \
		"cuda:8", "cuda:9", "cuda:10", "cuda:11", "cuda:12", "cuda:13", "cuda:14", "cuda:15"
const char *const memory_names[] = { MEMORY_NAMES, NULL };
const char *const clock_names[] = { "auto", "cycles", "monotonic", NULL };
static const char *const peer_memory_names[] = { MEMORY_NAMES, "same", NULL };
static const char *const pace_names[] = { "even", "poisson", NULL };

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
	  .help = "Measure each row this many times, each on new queues" },
	{ 0 },
};

const struct option_row length_options[] = {
	{ "count", NUMBER(count, 1, MAX_COUNT), SHARED | OPTION_CLUSTER,
	  .help = "Measured operations per queue" },
	{ "time", TIME(time_ns, YEAR), SHARED | OPTION_CLUSTER,
	  .help = "Measured time per row" },
	{ "warmup", OPTION_AMOUNT, AT(warmup), .max = MAX_COUNT, .value = "N|TIME", SHARED | OPTION_CLUSTER,
	  .help = "Unmeasured work first (at most 1000 operations and 100ms)" },
	{ "reverse", FLAG(reverse), WORKLOAD, .help = "The far end sends" },
	{ "verify", FLAG(verify), WORKLOAD, .help = "Check every delivered byte; the figures include that work" },
	{ 0 },
};

const struct option_row workload_options[] = {
	{ "rate", NUMBERS(rates, 0, UNSET), .unit = UNIT_RATE,
	  .help = "Send on a schedule: messages a second (50k) or bits (10Gbps), in all" },
	{ "pace", WORD(pace, pace_names), .preset = "even", WORKLOAD, .help = "How --rate spaces the messages" },
	{ "depth", NUMBER(depth, 1, 65536), WORKLOAD | OPTION_CLUSTER,
	  .help = "Operations in flight per queue (128, or 8MiB of them if fewer)" },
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
	{ "load", FLAG(load), SHARED, .help = "Measure idle, and then beside a stream of writes" },
	{ "load-size", BYTES(load_size, 1, MAX_MESSAGE_BYTES), .preset = "64KiB", WORKLOAD, .help = "Their size" },
	{ "load-tclass", NUMBER(load_tclass, 0, 255), VERBS_WORKLOAD, .help = "Their traffic class (the probe's)" },
	{ "load-sl", NUMBER(load_sl, 0, 15), VERBS_WORKLOAD, .help = "Their service level (the probe's)" },
	{ 0 },
};

const struct option_row bandwidth_options[] = {
	{ "bidir", FLAG(bidir), WORKLOAD, .help = "Both ends send" },
	{ "mix", OPTION_WEIGHED, AT(mix), UNIT_BYTES, 1, MAX_MESSAGE_BYTES, .value = "LIST", WORKLOAD,
	  .help = "Sizes with their weights, in place of --size: 64:70,4k:25,1M:5" },
	{ "batch", NUMBER(batch, 1, 4096), .preset = "1", VERBS_WORKLOAD | OPTION_CLUSTER,
	  .help = "Requests per post" },
	{ "signal-every", NUMBER(signal_every, 1, 65536), VERBS_WORKLOAD | OPTION_CLUSTER,
	  .help = "Requests per completion (half the depth, or 256KiB of them if fewer)" },
	{ "credits", FLAG(credits), VERBS_WORKLOAD,
	  .help = "Send only what the receiver has announced room for (always on iWARP)" },
	{ 0 },
};

const struct option_row path_options[] = {
	{ "device", TEXT(device), .value = "NAME", .flags = OPTION_CONNECT | OPTION_DOCTOR | OPTION_REGISTER,
	  .help = "A verbs device (mlx5_0, mlx5_0:2), several with commas, or fi:PROVIDER[/DOMAIN]" },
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
	  .help = "Flow labels, dealt to the queues in turn" },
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
	  .help = "Receives kept posted per queue, or in the shared queue" },
	{ "reads", NUMBER(reads, 1, 255), VERBS_WORKLOAD,
	  .help = "Outstanding reads and atomics per queue (what both devices allow)" },
	{ "qp-timeout", NUMBER(qp_timeout, 0, 31), .preset = "14", VERBS_SHARED | OPTION_CONNECT,
	  .help = "Retransmit after 4.096us x 2^N" },
	{ "retries", NUMBER(retries, 0, 7), .preset = "7", VERBS_SHARED | OPTION_CONNECT,
	  .help = "Retransmissions before giving up" },
	{ 0 },
};

const struct option_row placement_options[] = {
	{ "threads", NUMBER(threads, 1, LIST_MAX), .preset = "1", WORKLOAD | OPTION_CONNECT | OPTION_CLUSTER,
	  .help = "Threads that share the queues out" },
	{ "cpu", NUMBERS(cpus, 0, 1023), SHARED | OPTION_CONNECT | OPTION_REGISTER | OPTION_CLUSTER,
	  .help = "Processors to run on (near the adapter)" },
	{ "peer-cpu", NUMBERS(peer_cpus, 0, 1023), .flags = OPTION_CONNECT,
	  .help = "The far end's processors" },
	{ "memory", WORD(memory, memory_names), .preset = "host", WORKLOAD | OPTION_CLUSTER, .value = "KIND",
	  .help = "Where the buffers are: host, huge or cuda:N" },
	{ "peer-memory", WORD(peer_memory, peer_memory_names), .preset = "same", .flags = OPTION_PARAM, .value = "KIND",
	  .help = "The far end's kind of buffer" },
	{ 0 },
};

const struct option_row clock_options[] = {
	{ "clock", WORD(clock, clock_names), .preset = "auto", SHARED, .help = "Time source" },
	{ 0 },
};

const struct option_row timeout_options[] = {
	{ "timeout", TIME(timeout_ns, YEAR), .preset = "10s", SHARED, .help = "The longest wait without progress" },
	{ 0 },
};
/* clang-format on */

static const struct option_row *const tables[] = {
	work_options,	  length_options, latency_options,   bandwidth_options, path_options,
	workload_options, queue_options,  placement_options, clock_options,	timeout_options,
};

void settings_preset(struct settings *settings)
{
	memset(settings, 0, sizeof *settings);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		options_preset(tables[i], settings);
	settings->rnr_timer = 1;
	settings->hop_limit = 64;
}

struct settings settings_for_load(const struct settings *s)
{
	struct settings load;

	settings_preset(&load);
	load.tclass = given_or(s->load_tclass, s->tclass);
	load.sl = given_or(s->load_sl, s->sl);
	load.memory = s->memory;
	load.events = s->events;
	load.reverse = s->reverse;
	load.gid = s->gid;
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
	json_t *given = given_with(settings, OPTION_VERBS, '-');
	bool fallback = !settings->device && !settings->peer_device &&
			(strcmp(device, "fi:shm") == 0 || strcmp(device, "fi:tcp") == 0);
	int rc = 0;

	if (fallback && settings->judged)
		rc = fail(err, "no_device", "to judge software all the same, name it with --device",
			  "there is no RDMA adapter, and under --expect %s does not stand in for one",
			  device);
	else if (json_object_size(given))
		rc = fail(err, "usage", NULL, "--%s needs a verbs device, and this test would run on %s",
			  json_object_iter_key(json_object_iter(given)), device);
	json_decref(given);
	return rc;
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
	if (settings->peer_memory != MEMORY_SAME)
		far.memory = settings->peer_memory;
	return given_with(&far, OPTION_TRAVELS, '-');
}

int settings_from_peer(struct settings *settings, json_t *json, struct error *err)
{
	const char *name;
	json_t *value;

	settings_preset(settings);
	json_object_foreach(json, name, value) {
		const struct option_row *option = NULL;

		for (size_t i = 0; i < ARRAY_SIZE(tables) && !option; i++)
			option = option_find(tables[i], name);
		if (!option || !(option->flags & OPTION_TRAVELS))
			return fail(err, "refused", "upgrade the server, or leave the option out",
				    "this server does not take the setting '%.40s'", name);
		if (option_set_json(option, settings, value, err))
			return -1;
	}
	return settings_check(settings, err);
}
