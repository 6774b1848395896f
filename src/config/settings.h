/* SPDX-License-Identifier: BSD-2-Clause */
/* What the user asked of a measurement. Read-only once checked. */
#pragma once

#include "config/option.h"
#include "config/qp_types.h"
#include "memory/buffer.h"
#include "util/ip.h"

#include <rdmameter.h>

enum post_api { POST_AUTO, POST_CLASSIC, POST_WR };
enum pace { PACE_EVEN, PACE_POISSON };

extern const char *const op_names[], *const post_api_names[], *const clock_names[], *const skippable_checks[];

enum { MAX_QUEUES = 65536, MAX_RAILS = 64, ATOMIC_BYTES = 8, DEFAULT_HOP_LIMIT = 64 };
#define MAX_MESSAGE_BYTES (2 * GIB)

/* Each field is the option of the same name; a number that was not given is UNSET. */
struct settings {
	struct list ops, sizes;
	uint64_t count, time_ns, repeat;
	struct amount warmup;
	bool bidir, reverse, forever, verify;

	struct list rates, mix;
	enum pace pace;
	uint64_t interval_ns, sge, working_set, registrations;
	bool load;
	uint64_t load_size, load_tclass, load_sl;
	uint64_t load_threads; /* one for each rail; the plan sets it */
	bool all_rails; /* the rails are chosen after hello, and may be chosen again; each has its own figures
			 */

	/* A cluster's links set these. */
	bool gated;	 /* the ends exchange "gate" before they run, which their ranks hold back */
	bool settles;	 /* a timed window ends early once its figure has settled */
	bool keeps_open; /* more sessions will follow in this process, and find the ports as they were */
	bool yields;	 /* the threads share CPUs with others that spin */

	const char *device, *peer_device, *interface;
	uint64_t gid, peer_gid, mtu, sl, tclass, pkey;
	struct list flow_labels;
	bool cm;

	enum qp_type qp_type;
	enum post_api post_api;
	uint64_t queues, depth, batch, signal_every, inline_bytes, recv_depth, reads, qp_timeout, retries;
	bool srq, events, credits;

	uint64_t threads;
	struct list cpus, peer_cpus;
	const char *host_topology;
	struct list memory, peer_memory; /* of enum memory_kind: one for all rails, or one for each */

	enum rdmm_clock_source clock;
	uint64_t stamp_every, timeout_ns;

	/* Tuning. These have presets, and are never UNSET but for payload_word, which is --payload. */
	bool odp, null_mr, mr_per_qp, strict_ordering, dmabuf, managed, pcie_mapping, data_direct, grh;
	bool unsolicited;
	const char *mmap_path;
	uint64_t mmap_offset, payload_word, recv_batch, poll_batch, comp_vector;
	uint64_t rnr_timer, hop_limit, pkey_index, burst, gap_ns;
	uint32_t static_rate; /* an enum ibv_rate */
	struct in6_addr multicast;

	/* The doctor's; none travels. */
	uint64_t required_adapters;
	double required_gbps;
	struct list skipped_checks;

	/* No option sets the rest, and none travels. Zero leaves each out. */
	bool judged;	  /* by --expect, so that software must not stand in for a missing adapter */
	bool swept;	  /* one combination of several, so a QP that the device refuses costs only its row */
	bool verbs_only;  /* an EFA is taken as a verbs device, whatever the QP type */
	bool marks;	  /* the caller places each message, and atomic operations mark how far a stream is */
	uint16_t cm_port; /* rdma_cm listens and dials here, not on a port that the listener tells */
	uint64_t min_area_bytes; /* of each buffer, for each QP */
	const uint8_t *payload;	 /* repeated through what is sent */
	size_t payload_bytes;
	double per_second;    /* the rate of a flow that has none */
	uint64_t log_samples; /* keep the first so many, for side_samples() */
};

/* The table of settings, in the parts that commands choose from. */
extern const struct option_row work_options[], length_options[], latency_options[], bandwidth_options[],
	workload_options[], path_options[], queue_options[], placement_options[], clock_options[],
	timeout_options[], tuning_options[];

/* --device and --interface, for the commands that run on every rail of every host. */
extern const struct option_row rail_options[];

void settings_preset(struct settings *settings);

/* The row of that name in any of them, or NULL. */
const struct option_row *settings_option(const char *name);

/* The settings of the bulk traffic beside a latency test: the same path, and nothing else. */
struct settings settings_for_load(const struct settings *settings);

/* How many names a list with commas has; one for NULL. */
unsigned names_in(const char *list);

/* Whether --device or --peer-device is "all". */
bool settings_names_all(const struct settings *settings);

/* How many adapters --device or --peer-device names; at least one. */
unsigned rails_named(const struct settings *settings);

/* With --mix, of its sizes; otherwise @size_bytes. */
double settings_mean_bytes(const struct settings *settings, uint64_t size_bytes);
uint64_t settings_least_bytes(const struct settings *settings, uint64_t size_bytes);

/* Fails, naming the option, if one was given that only verbs can honour, or that forbids a fallback. */
int settings_check_fabric(const struct settings *settings, const char *device, struct error *err);

/* What a result's params hold: the options that define the workload and are not at their default. */
json_t *settings_params(const struct settings *settings);

/* The settings as the far end must see them, by name, leaving out those at their default. */
json_t *settings_for_peer(const struct settings *settings);

/* Parses a peer's settings as the command line's are, and refuses an unknown one by name. */
int settings_from_peer(struct settings *settings, json_t *json, struct error *err);

/* Those that measure, and those of any load. */
static inline uint64_t settings_all_threads(const struct settings *settings)
{
	return settings->threads + settings->load * settings->load_threads;
}

/* The first rail's. All rails have the same family. */
static inline enum memory_kind settings_memory(const struct settings *settings)
{
	return settings->memory.item[0];
}

static inline bool settings_on_gpu(const struct settings *settings)
{
	return memory_is_gpu(settings_memory(settings));
}

static inline const struct list *settings_peer_memory(const struct settings *settings)
{
	return memory_names[settings->peer_memory.item[0]] ? &settings->peer_memory : &settings->memory;
}

static inline const struct qp_type_info *settings_qp(const struct settings *settings)
{
	return &qp_types[settings->qp_type];
}
