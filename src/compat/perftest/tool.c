/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands, with perftest's defaults. */
#include "compat/perftest/tool.h"

#include <string.h>

const struct tool tools[] = {
	{ "ib_send_bw", SEND_BW, TEST_BW, OP_SEND, 65536, 1000, 128, 0, "Bandwidth of sends" },
	{ "ib_write_bw", WRITE_BW, TEST_BW, OP_WRITE, 65536, 5000, 128, 0, "Bandwidth of RDMA writes" },
	{ "ib_read_bw", READ_BW, TEST_BW, OP_READ, 65536, 1000, 128, 0, "Bandwidth of RDMA reads" },
	{ "ib_atomic_bw", ATOMIC_BW, TEST_BW, OP_FETCH_ADD, 8, 1000, 128, 0, "Rate of atomic operations" },
	{ "ib_send_lat", SEND_LAT, TEST_LAT, OP_SEND, 2, 1000, 1, 236, "Half the round trip of a send" },
	{ "ib_write_lat", WRITE_LAT, TEST_LAT, OP_WRITE, 2, 1000, 1, 220,
	  "Half the round trip of an RDMA write" },
	{ "ib_read_lat", READ_LAT, TEST_LAT, OP_READ, 2, 1000, 1, 0, "The round trip of an RDMA read" },
	{ "ib_atomic_lat", ATOMIC_LAT, TEST_LAT, OP_FETCH_ADD, 8, 1000, 1, 0,
	  "The round trip of an atomic operation" },
	{ "ib_rdma_bw", RDMA_BW, TEST_BW, OP_WRITE, 65536, 1000, 100, 0, "Bandwidth of RDMA writes" },
	{ "ib_rdma_lat", RDMA_LAT, TEST_LAT, OP_WRITE, 1, 1000, 1, 220,
	  "Half the round trip of an RDMA write" },
	{ "ib_write_bw_postlist", POSTLIST_BW, TEST_BW, OP_WRITE, 65536, 5000, 100, 400,
	  "Bandwidth of RDMA writes, posted in chains" },
	{ 0 },
};

const struct tool *tool_find(const char *name)
{
	for (const struct tool *tool = tools; tool->name; tool++)
		if (strcmp(tool->name, name) == 0)
			return tool;
	return NULL;
}
