/* SPDX-License-Identifier: BSD-2-Clause */
/* What a result says of an adapter, and of the settings that were in effect on it. */
#pragma once

#include "config/settings.h"
#include "result/fields.h"

/* Each member is the key of the same name in an end, or in a row of the doctor's; "" if it is unknown. */
struct adapter_identity {
	char pci[20], board_id[48], serial[64], firmware[64], node_guid[24];
};

/* Whether an RDMA device is one that the kernel makes in software, and so has no line rate to meet. */
bool adapter_is_software(const char *firmware, const char *pci);

/* Each member is the key of the same name in an entry of a result's ends. */
struct device_facts {
	char device[MAX_RAILS * 112], interface[16], transport[16];
	struct in6_addr address;
	struct opt_count numa_node;
	bool rdma;
	double line_gbps; /* 0 if unknown */
	struct adapter_identity identity;

	/* Only in an end's adapters: the nearest GPU, and what is above it in the PCIe tree, from the
	 * nearest. */
	char gpu_pci[24], above[336];

	/* verbs */
	struct opt_count port, gid_index, lid, mtu;
	struct in6_addr gid;
	char link[16];

	/* libfabric */
	char provider[64], domain[96], library[48], adapter[64];
};

/* Each member is the key of the same name in a row's settings, and is left out if it is zero or not set. */
struct effective_settings {
	uint32_t queues, threads;
	char memory[16];
	struct opt_count cpu, depth, recv_depth, warmup, stamp_every;
	struct opt_flag events, inlined; /* the key is "inline" */

	/* verbs */
	char qp_type[8], post_api[16], gpu_registration[24];
	struct opt_count mtu, batch, signal_every, inline_bytes, reads, qp_timeout, retries;
	struct opt_flag cm, srq, credits, thread_domain, relaxed_ordering;

	/* libfabric */
	char provider[64], fabric[16];
	struct opt_flag ordered, emulated, writedata;
};

extern const struct field effective_settings_fields[];

/* Adds the facts to @end, and returns it. */
json_t *device_facts_to_json(json_t *end, const struct device_facts *facts);
struct device_facts device_facts_from_json(const json_t *end);

/* Those of one of the adapters that @end lists or, if it lists none, of the end itself. */
struct device_facts device_facts_of_rail(const json_t *end, size_t index);

/* facts_from_peer() for an entry of a result's ends, which keeps its adapters. */
json_t *end_from_peer(json_t *json);
