/* SPDX-License-Identifier: BSD-2-Clause */
/* A host's PCIe tree: its bridges, GPUs and network adapters. */
#pragma once

#include "memory/ops.h"
#include "util/error.h"

enum { PCI_TEXT_BYTES = 20, MAX_PCIE_NODES = 16384, MAX_PCIE_DEPTH = 64, MAX_PCIE_GPUS = 256 };

enum pcie_kind {
	PCIE_HOST_BRIDGE,
	PCIE_PORT,   /* a root port, or a switch's downstream port */
	PCIE_SWITCH, /* a switch's upstream port */
	PCIE_GPU,
	PCIE_ADAPTER, /* known to do RDMA */
	PCIE_OTHER,
};

/* As 'nvidia-smi topo' has them, from near to far. */
enum pcie_distance {
	DISTANCE_PIX,  /* through one switch */
	DISTANCE_PXB,  /* through several */
	DISTANCE_PHB,  /* through a host bridge */
	DISTANCE_NODE, /* between the host bridges of a NUMA node */
	DISTANCE_SYS,  /* between NUMA nodes */
};

extern const char *const pcie_distance_names[];

struct pcie_node {
	const struct pcie_node *parent; /* or NULL */
	enum pcie_kind kind;
	char pci[PCI_TEXT_BYTES]; /* 0000:4f:00.0; a host bridge has only the domain and bus */
	char device[64];	  /* an adapter's name, if a file gives one */
	unsigned vendor;	  /* or 0 */
	int numa_node, socket;	  /* or -1 */
};

struct pcie_tree {
	unsigned count;
	struct pcie_node nodes[MAX_PCIE_NODES]; /* a parent comes before its children */
};

#define for_each_pcie_node(node, tree)                                                                       \
	for (const struct pcie_node *node = (tree)->nodes; node < (tree)->nodes + (tree)->count; node++)

/* What the plug-in exports. Each adds to an empty tree. */
struct pcie_readers {
	const char *version;
	int (*discover)(struct pcie_tree *tree, struct error *err);
	int (*read_xml)(struct pcie_tree *tree, const char *path, struct error *err);
};

/* Writes the address in @text as Linux does. Returns false, leaving "", if it is none. */
bool pci_parse(char pci[PCI_TEXT_BYTES], const char *text);

/* What a function is, by its base class and subclass, its vendor (or 0), and where it stands. */
enum pcie_kind pcie_kind_of(unsigned class, unsigned vendor, const struct pcie_node *parent);

/* Adds a copy of @node and returns it, or NULL if the tree is full. */
struct pcie_node *pcie_tree_add(struct pcie_tree *tree, const struct pcie_node *node);

const struct pcie_node *pcie_tree_find(const struct pcie_tree *tree, const char *pci);

/* The lowest bridge above both, or NULL. */
const struct pcie_node *pcie_common_bridge(const struct pcie_node *a, const struct pcie_node *b);

enum pcie_distance pcie_distance(const struct pcie_node *a, const struct pcie_node *b);

/* Orders the nodes by how far they are from @from, more finely than pcie_distance(). */
unsigned pcie_cost(const struct pcie_node *from, const struct pcie_node *to);
