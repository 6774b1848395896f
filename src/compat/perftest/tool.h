/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands that the one executable can be. */
#pragma once

#include "config/plan.h"

/* Each command is one bit, so that an option can say which commands it serves. */
enum tools {
	SEND_BW = 1 << 0,
	WRITE_BW = 1 << 1,
	READ_BW = 1 << 2,
	ATOMIC_BW = 1 << 3,
	SEND_LAT = 1 << 4,
	WRITE_LAT = 1 << 5,
	READ_LAT = 1 << 6,
	ATOMIC_LAT = 1 << 7,
	RDMA_BW = 1 << 8,
	RDMA_LAT = 1 << 9,
	POSTLIST_BW = 1 << 10,

	OLD_TOOLS = RDMA_BW | RDMA_LAT | POSTLIST_BW,
	SEND_TOOLS = SEND_BW | SEND_LAT,
	WRITE_TOOLS = WRITE_BW | WRITE_LAT | OLD_TOOLS,
	ATOMIC_TOOLS = ATOMIC_BW | ATOMIC_LAT,
	FETCH_TOOLS = READ_BW | READ_LAT | ATOMIC_TOOLS,
	BW_TOOLS = SEND_BW | WRITE_BW | READ_BW | ATOMIC_BW | RDMA_BW | POSTLIST_BW,
	LAT_TOOLS = SEND_LAT | WRITE_LAT | READ_LAT | ATOMIC_LAT | RDMA_LAT,
	ALL_TOOLS = BW_TOOLS | LAT_TOOLS,
};

struct tool {
	const char *name;
	enum tools bit;
	enum test test;
	enum op op;
	uint64_t size_bytes, count, depth, inline_bytes; /* the defaults */
	const char *summary;
};

/* Ends with an empty row. */
extern const struct tool tools[];

const struct tool *tool_find(const char *name);
