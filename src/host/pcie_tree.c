/* SPDX-License-Identifier: BSD-2-Clause */
/* Builds a PCIe tree, and measures distances in it. */
#include "host/pcie_tree.h"

#include <stdio.h>
#include <string.h>

enum {
	CLASS_INFINIBAND = 0x0207,
	CLASS_VGA = 0x0300,
	CLASS_3D = 0x0302,
	CLASS_OTHER_DISPLAY = 0x0380,
	CLASS_BRIDGE = 0x0604,
	CLASS_SERIAL_INFINIBAND = 0x0c06,
	CLASS_ACCELERATOR = 0x1200, /* AMD's MI300 */
};

const char *const pcie_distance_names[] = { "PIX", "PXB", "PHB", "NODE", "SYS", NULL };

bool pci_parse(char pci[PCI_TEXT_BYTES], const char *text)
{
	unsigned domain, bus, slot, function;
	char more;

	*pci = '\0';
	// NOLINTNEXTLINE(cert-err34-c): the widths keep each number in range
	if (sscanf(text, "%8x:%2x:%2x.%1x %c", &domain, &bus, &slot, &function, &more) != 4)
		return false;
	snprintf(pci, PCI_TEXT_BYTES, "%04x:%02x:%02x.%x", domain, bus, slot, function);
	return true;
}

/* A server's own VGA controller is of another vendor. */
static bool is_gpu(unsigned class, unsigned vendor)
{
	if (vendor && vendor != PCI_VENDOR_NVIDIA && vendor != PCI_VENDOR_AMD)
		return false;
	return class == CLASS_VGA || class == CLASS_3D || class == CLASS_OTHER_DISPLAY ||
	       class == CLASS_ACCELERATOR;
}

enum pcie_kind pcie_kind_of(unsigned class, unsigned vendor, const struct pcie_node *parent)
{
	if (class == CLASS_BRIDGE)
		return parent && parent->kind == PCIE_PORT ? PCIE_SWITCH : PCIE_PORT;
	if (class == CLASS_INFINIBAND || class == CLASS_SERIAL_INFINIBAND)
		return PCIE_ADAPTER;
	return is_gpu(class, vendor) ? PCIE_GPU : PCIE_OTHER;
}

struct pcie_node *pcie_tree_add(struct pcie_tree *tree, const struct pcie_node *node)
{
	if (tree->count == MAX_PCIE_NODES)
		return NULL;
	return memcpy(&tree->nodes[tree->count++], node, sizeof *node);
}

const struct pcie_node *pcie_tree_find(const struct pcie_tree *tree, const char *pci)
{
	for_each_pcie_node(node, tree)
		if (*pci && strcmp(node->pci, pci) == 0)
			return node;
	return NULL;
}

/* Of two nodes, the later one cannot be above the other. */
const struct pcie_node *pcie_common_bridge(const struct pcie_node *a, const struct pcie_node *b)
{
	a = a->parent;
	b = b->parent;
	while (a && b && a != b)
		if (a > b)
			a = a->parent;
		else
			b = b->parent;
	return a == b ? a : NULL;
}

static unsigned switches_below(const struct pcie_node *bridge, const struct pcie_node *node)
{
	unsigned count = 0;

	for (node = node->parent; node != bridge; node = node->parent)
		count += node->kind == PCIE_SWITCH;
	return count;
}

enum pcie_distance pcie_distance(const struct pcie_node *a, const struct pcie_node *b)
{
	const struct pcie_node *bridge = pcie_common_bridge(a, b);

	if (!bridge)
		return a->numa_node == b->numa_node && a->socket == b->socket ? DISTANCE_NODE : DISTANCE_SYS;
	if (bridge->kind == PCIE_HOST_BRIDGE)
		return DISTANCE_PHB;
	return switches_below(bridge, a) || switches_below(bridge, b) ? DISTANCE_PXB : DISTANCE_PIX;
}

unsigned pcie_cost(const struct pcie_node *from, const struct pcie_node *to)
{
	enum pcie_distance distance = pcie_distance(from, to);
	unsigned within = from->socket != to->socket;

	if (distance == DISTANCE_PXB)
		within = switches_below(pcie_common_bridge(from, to), from);
	return distance * MAX_PCIE_DEPTH + within;
}
