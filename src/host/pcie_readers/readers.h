/* SPDX-License-Identifier: BSD-2-Clause */
/* The two sources of a PCIe tree. They are a plug-in, so that a run that needs no tree loads no hwloc. */
#pragma once

#include "host/pcie_tree.h"

#include <hwloc.h>

int pcie_discover(struct pcie_tree *tree, struct error *err);

/* Reads hwloc's XML or NCCL's. Fails with code "host_topology". */
int pcie_read_xml(struct pcie_tree *tree, const char *path, struct error *err);

/* The one member of @set, or -1. */
static inline int only_member(hwloc_const_bitmap_t set)
{
	return hwloc_bitmap_weight(set) == 1 ? hwloc_bitmap_first(set) : -1;
}
