/* SPDX-License-Identifier: BSD-2-Clause */
/* What only the compatible commands can ask for. Zero leaves each as rdmameter has it, and none travels. */
#pragma once

#include "util/ip.h"

struct tuning {
	/* Memory */
	uint64_t area_bytes;	 /* at least this much of each buffer for each queue */
	const char *mapped_path; /* the buffers are a shared mapping of this file, */
	uint64_t mapped_offset;	 /* from here */
	const uint8_t *payload;	 /* repeated through what is sent */
	size_t payload_bytes;
	bool region_per_queue, on_demand_paging, null_region, strict_ordering;
	bool needs_dmabuf; /* GPU memory may not fall back to a peer-memory module */

	/* Queues */
	uint64_t recv_batch, poll_batch, completion_vector;

	/* The path */
	uint64_t pkey_index, rnr_timer, hop_limit;
	uint32_t static_rate;	   /* an enum ibv_rate */
	bool global_route;	   /* a global header, also inside an InfiniBand subnet */
	struct in6_addr multicast; /* UD queues that receive join this group */

	/* rdma_cm listens on this port of every address, and connects as perftest does. */
	uint16_t cm_port;

	/* Pace */
	double per_second; /* a stream posts bursts on absolute deadlines, to make this rate */
	uint64_t burst;	   /* requests per queue */
	uint64_t gap_ns;   /* a ping-pong's leader pauses this long before each exchange */

	uint64_t log_samples; /* keep the first so many, for side_samples() */
};
