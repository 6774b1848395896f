/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The host's map: where each adapter is in the PCIe tree, and which GPU it gets. A process has one, made
 * when it is first asked for, from --host-topology, or else NCCL_TOPO_FILE, or else hwloc.
 */
#pragma once

#include "host/pcie_tree.h"
#include "host/port.h"

enum { MAX_ABOVE = 8 };

struct adapter_place {
	char device[64];	      /* mlx5_0, rdmap79s0, cxi0; or "" */
	char pci[PCI_TEXT_BYTES];     /* or "" if it is no PCI device */
	int numa_node;		      /* the adapter's or, if that is unknown, its GPU's; or -1 */
	char gpu_pci[PCI_TEXT_BYTES]; /* the nearest GPU, evenly shared; or "" */
	unsigned gpu_vendor;	      /* PCI_VENDOR_NVIDIA, PCI_VENDOR_AMD, or 0 if unknown */
	enum pcie_distance distance;  /* to that GPU */

	/* From the nearest: "PCIe switch 0000:45:00.0", "host bridge 0000:44", "NUMA node 0", "socket 0". */
	char above[MAX_ABOVE][40];
	unsigned above_count;

	const struct pcie_node *node; /* or NULL */
	bool is_here;		      /* this host has it, and not only the file */
	bool is_in_tree;	      /* hwloc or the file has it */
	double gbps;		      /* of an active first port, or 0 */
};

struct host_map {
	char file[256]; /* "" if the tree is hwloc's */
	struct pcie_tree tree;
	unsigned count;
	struct adapter_place places[MAX_PORTS]; /* by PCI address */
};

#define for_each_place(place, map)                                                                           \
	for (const struct adapter_place *place = (map)->places; place < (map)->places + (map)->count; place++)

/* For --host-topology, before any thread or far end is started. Does nothing if @path is NULL. */
int host_map_use_file(const char *path, struct error *err);

/* The first call can take tens of milliseconds. Returns NULL on failure. */
const struct host_map *host_map_get(struct error *err);

/* Never NULL: a port that the map lacks has a place with nothing in it. */
const struct adapter_place *host_map_find(const struct host_map *map, const struct port *port);

/* The NUMA node for the threads and buffers of @port, or -1. It never makes hwloc look at the host. */
int host_map_node(const struct port *port);

/* Fills an empty @tree with what hwloc sees, whatever a file says. */
int pcie_tree_discover(struct pcie_tree *tree, struct error *err);
