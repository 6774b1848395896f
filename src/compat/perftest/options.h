/* SPDX-License-Identifier: BSD-2-Clause */
/* perftest's options: one table for the parser, --help and the manual. */
#pragma once

#include "compat/perftest/tool.h"
#include "util/ip.h"

/* What we call ourselves, to --version and to a peer. */
#define PERFTEST_VERSION "6.29"

enum atomic_type { FETCH_AND_ADD, CMP_AND_SWAP };
enum output_figure { OUTPUT_FULL, OUTPUT_BANDWIDTH, OUTPUT_MESSAGE_RATE, OUTPUT_LATENCY };
enum forced_link { FORCED_NONE, FORCED_IB, FORCED_ETHERNET };
enum rate_unit { RATE_GBPS, RATE_MIBPS, RATE_PPS };
enum cuda_memory { CUDA_DEVICE, CUDA_MANAGED, CUDA_MALLOC = 4 };
enum limiter { LIMITER_AUTO, LIMITER_SW, LIMITER_HW };

extern const char *const connection_names[], *const atomic_type_names[];

/* A command line as it was typed. A number that was not given and has no preset is UNSET. */
struct options {
	const struct tool *tool;
	const char *host;	  /* NULL at the listening end */
	struct settings settings; /* takes the options that mean the same to the engine */

	const char *device, *source_ip;
	uint64_t ib_port, port, gid_index, tos, retry_count;
	bool ipv6_gid, ipv6_control, cm_queues, cm_control, help, version;
	enum forced_link forced_link;

	uint64_t size_bytes, count, duration_ns, margin_ns, queues, gap_us, stamp_every;
	bool sweep, endless, bidir, reversed, write_imm, send_imm, warms_up, multicast;
	bool validates, validation_debug;
	enum qp_type qp_type;
	enum atomic_type atomic_type;
	const char *mgid, *payload_path;

	uint64_t tx_depth, rx_depth, cq_mod, post_list, recv_post_list, inline_bytes, reads, vector, cqe_poll;
	bool fixed_polling, old_post_send, no_lock, no_enhanced_reorder;

	uint64_t mtu, sl, tclass, pkey_index, dlid;
	struct list flow_labels;

	bool gbits, no_peak, report_both, cycles, sorted, unsorted, json, cpu_util, cpu_freq;
	enum output_figure output;
	const char *json_path, *counters, *limit_bw_text, *limit_msgrate_text;

	const char *rate_limit_text;
	enum rate_unit rate_unit;
	enum limiter limiter;
	uint64_t burst;

	bool huge_pages, no_numa, cuda_dmabuf, rocm_dmabuf;
	const char *gpu_bus_id;
	uint64_t cuda_device, cuda_memory, rocm_device, numa_node, wait_destroy_ns;
	struct list cores;

	/* What rules_check() makes of options that are typed as text. */
	double least_bandwidth, least_rate, rate_limit; /* 0 for none */
	struct in6_addr group;				/* that this end joins, with -g */
};

struct flag {
	struct option_row row;
	char letter;
	unsigned serves;   /* the commands on which it has an effect, and whose --help lists it */
	unsigned ignored;  /* those that take it to no effect, as perftest's do; the rest refuse it */
	const char *idle;  /* a value that asks for nothing, and so is taken by every command */
	const char *alias; /* another long name */
	const char *group; /* the heading that it begins */
};

/* Options of perftest that we lack. Their names still count when an abbreviation is resolved. */
struct refused_options {
	const char *names; /* with a space after each, and "/L" on one that has the letter L */
	const char *what;
};

/* The same for one value of an option that we have. */
struct refused_value {
	const char *name, *value, *what;
};

/* All end with an empty row. */
extern const struct flag flags[];
extern const struct refused_options refused_options[];
extern const struct refused_value refused_values[];

/* Reads the whole line, and only then checks each value. Fails with code "usage". */
int options_parse(struct options *options, const struct tool *tool, int argc, char **argv, struct error *err);

void options_print_help(const struct tool *tool);

/* "-s, --size BYTES" */
void flag_spell(const struct flag *flag, char *text, size_t room);
