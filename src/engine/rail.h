/* SPDX-License-Identifier: BSD-2-Clause */
/* A rail: one adapter of a node, with all that belongs to it. */
#pragma once

#include "host/pcie_tree.h"
#include "result/usage.h"
#include "transport/transport.h"

struct rail {
	struct device device;
	unsigned number; /* its place among the host's rails */
	struct adapter_identity identity;
	int numa_node;		      /* for its buffers and threads; -1 is anywhere */
	enum memory_kind memory;      /* of its buffers, which also names the GPU */
	char gpu_pci[PCI_TEXT_BYTES]; /* that GPU; "" for host memory */
	bool repeats_port; /* another rail has the same port, and answers for its counters and line rate */

	struct window window; /* the sum of its threads', in the last run */
	json_t *counters;     /* where each began, and after the run how much it rose; NULL if it has none */
};

int rail_open(struct rail *rail, struct error *err);

/* What the open adapter says of itself now; rdma_cm can change some of it as it connects. */
struct device_facts rail_facts(const struct rail *rail);

/* Around a run. */
void rail_begin_counters(struct rail *rail);
void rail_end_counters(struct rail *rail);

/* Puts the adapter's name before the message in @err, if there is one that lacks it. Returns -1. */
int rail_name_in_error(const struct rail *rail, struct error *err);
