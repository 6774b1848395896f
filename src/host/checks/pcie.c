/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks the PCIe path from an adapter to the CPU and to its GPU: the links, ACS, and the IOMMU. */
#include "host/checks/checks.h"

#include "host/adapters.h"
#include "host/sysfs.h"

#include <endian.h>
#include <linux/pci_regs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#define PCI_FOLDER(node) FORMAT("bus/pci/devices/%s", (node)->pci)

struct pcie_link {
	double gts; /* transfers per lane, in GT/s */
	int lanes;
};

/* @which is "current" or "max". All zeros where the kernel does not know. */
static struct pcie_link read_link(const char *folder, const char *which)
{
	char speed[32];

	sysfs_text(speed, sizeof speed, "%s/%s_link_speed", folder, which);
	return (struct pcie_link){ strtod(speed, NULL),
				   (int)sysfs_number(0, "%s/%s_link_width", folder, which) };
}

/* After the line code, or from 64 GT/s a flit's check bytes; packet headers take a further share. */
static double link_gbps(struct pcie_link link)
{
	double raw_gbps = link.gts * link.lanes;

	if (link.gts < 8)
		return raw_gbps * 8 / 10;
	return raw_gbps * (link.gts < 64 ? 128.0 / 130 : 242.0 / 256);
}

/* A link, as the device below it has it. */
struct pcie_hop {
	char name[128];
	struct pcie_link now, most; /* @most is what that device can do */
	struct pcie_link possible;  /* with the port above it */
};

static struct pcie_hop read_hop(const char *name, const char *folder, const struct pcie_node *port)
{
	struct pcie_hop hop = { .now = read_link(folder, "current"), .most = read_link(folder, "max") };
	struct pcie_link above = { 0 };

	TEXT_COPY(hop.name, name);
	hop.possible = hop.most;
	if (port && port->kind == PCIE_PORT)
		above = read_link(PCI_FOLDER(port), "max");
	if (link_gbps(above) > 0)
		hop.possible =
			(struct pcie_link){ MIN(hop.most.gts, above.gts), MIN(hop.most.lanes, above.lanes) };
	return hop;
}

static struct pcie_hop read_own_hop(const struct checked_port *subject)
{
	char folder[FORMAT_BYTES];

	adapter_folder(subject->port, folder);
	/* A virtual function has no link of its own. */
	if (sysfs_number(0, "%s/physfn/current_link_width", folder))
		text_append(folder, sizeof folder, "/physfn");
	return read_hop(subject->port->device, folder, subject->node ? subject->node->parent : NULL);
}

static bool is_above(const struct pcie_node *bridge, const struct pcie_node *node)
{
	while (node && node != bridge)
		node = node->parent;
	return node != NULL;
}

/*
 * A switch's link that runs as fast as it can is no limit in two cases. Traffic to a GPU under the switch
 * does not cross it. And a switch that is partitioned, or emulated, states a link of 2.5 or 5 GT/s that has
 * no wires.
 */
static bool is_as_designed(const struct checked_port *subject, const struct pcie_node *bridge,
			   const struct pcie_hop *hop)
{
	if (link_gbps(hop->now) < link_gbps(hop->possible))
		return false;
	return is_above(bridge, subject->gpu) || hop->now.gts <= 5;
}

/* The slowest of @own and the links above it. */
static struct pcie_hop slowest_hop(const struct checked_port *subject, struct pcie_hop own)
{
	struct pcie_hop slowest = own;

	for (const struct pcie_node *node = subject->node; node; node = node->parent) {
		if (node->kind != PCIE_SWITCH)
			continue;
		struct pcie_hop hop = read_hop(FORMAT("switch %s above %s", node->pci, own.name),
					       PCI_FOLDER(node), node->parent);
		double gbps = link_gbps(hop.now);

		if (gbps > 0 && gbps < link_gbps(slowest.now) && !is_as_designed(subject, node, &hop))
			slowest = hop;
	}
	return slowest;
}

static const char *pcie_remedy(struct pcie_link link, struct pcie_link most)
{
	if (link.lanes < most.lanes)
		return "the link is too narrow: reseat the card, or move it to a slot with all its lanes "
		       "wired";
	if (link.gts < most.gts)
		return "the link is too slow: move the card to a slot of its generation, and check the "
		       "slot's speed in the firmware's settings";
	return "the link is at its best: only a faster card or slot, or a second link, can fill the port";
}

/* An idle GPU slows its link to save power. AMD's have a switch of their own, which then has that link. */
static bool may_idle(const struct pcie_node *node, const struct pcie_node *gpu)
{
	return node == gpu || gpu->vendor == PCI_VENDOR_AMD;
}

static void check_gpu_links(const struct checked_port *subject, struct error *outcome)
{
	for (const struct pcie_node *node = subject->gpu; node && !is_above(node, subject->node);
	     node = node->parent) {
		if (node->kind != PCIE_GPU && node->kind != PCIE_SWITCH)
			continue;
		struct pcie_hop hop = read_hop(node->pci, PCI_FOLDER(node), node->parent);
		struct pcie_link busy = hop.now;

		if (may_idle(node, subject->gpu))
			busy.gts = hop.possible.gts;
		double gbps = link_gbps(busy);

		if (gbps > 0 && gbps < link_gbps(hop.possible) && gbps < subject->port->gbps)
			error_set(outcome, "pcie", "reseat the GPU, or its board",
				  "the PCIe link of %s, on the way from %s to GPU %s, is %s", hop.name,
				  subject->port->device, subject->gpu->pci,
				  busy.lanes < hop.possible.lanes
					  ? FORMAT("x%d and could be x%d", busy.lanes, hop.possible.lanes)
					  : FORMAT("at %g GT/s and could be at %g", busy.gts,
						   hop.possible.gts));
	}
}

/* Returns false, having said why, if the adapter's place in the tree is unknown. */
static bool is_placed(const struct checked_port *subject, struct error *outcome)
{
	if (error_held(subject->no_tree))
		check_cannot(outcome, subject->no_tree->remedy, subject->no_tree->message);
	else if (!subject->node)
		check_cannot(outcome, NULL, "the adapter is not in hwloc's PCIe tree");
	return !error_held(outcome);
}

void check_pcie_links(const struct checked_port *subject, struct check *check)
{
	const struct port *port = subject->port;
	struct error *outcome = &check->outcome;
	struct pcie_hop own = read_own_hop(subject);

	if (link_gbps(own.now) <= 0 || !port->gbps) {
		if (*subject->identity.pci)
			check_cannot(
				outcome, NULL,
				port->gbps
					? "the kernel does not know the link's speed, as is usual in a guest"
					: "the port's line rate is unknown");
		return;
	}
	struct pcie_hop hop = slowest_hop(subject, own);
	char *text = FORMAT("the PCIe link of %s is x%d at %g GT/s", hop.name, hop.now.lanes, hop.now.gts);

	if (link_gbps(hop.most) > link_gbps(hop.now))
		text_append(text, FORMAT_BYTES, " (it could be x%d at %g GT/s)", hop.most.lanes,
			    hop.most.gts);
	if (link_gbps(hop.now) < port->gbps)
		error_set(outcome, "pcie", pcie_remedy(hop.now, hop.most),
			  "%s, which carries at most %.0f of port %d's %g Gb/s", text, link_gbps(hop.now),
			  port->number, port->gbps);
	check_gpu_links(subject, outcome);
	if (is_placed(subject, outcome))
		check_pass(outcome, "%s, which carries up to %.0f Gb/s", text, link_gbps(hop.now));
}

static uint32_t config_word(const uint8_t *config, size_t offset)
{
	uint32_t word;

	memcpy(&word, config + offset, sizeof word);
	return le32toh(word);
}

/* The ACS control register of @port, 0 if it has none, or -1. Only root can read past the header. */
static int read_acs_control(const struct pcie_node *port)
{
	uint8_t config[PCI_CFG_SPACE_EXP_SIZE];
	FILE *file = fopen(SYSFS_PATH("%s/config", PCI_FOLDER(port)), "re");
	size_t bytes = file ? fread(config, 1, sizeof config, file) : 0, at = PCI_CFG_SPACE_SIZE;

	if (file)
		fclose(file);
	if (bytes < PCI_CFG_SPACE_SIZE)
		return -1;
	/* The count ends a list that runs in a circle. */
	for (size_t seen = 0; at >= PCI_CFG_SPACE_SIZE && at + 8 <= bytes && seen < bytes / 8; seen++) {
		uint32_t header = config_word(config, at);

		if (PCI_EXT_CAP_ID(header) == PCI_EXT_CAP_ID_ACS)
			return (int)(config_word(config, at + PCI_ACS_CAP) >> 16);
		at = PCI_EXT_CAP_NEXT(header);
	}
	return 0;
}

/* Adds to @list the ports that redirect, from @node up to @bridge. Returns false if one cannot be read. */
static bool list_redirecting(const struct pcie_node *node, const struct pcie_node *bridge,
			     char list[FORMAT_BYTES])
{
	bool all_read = true;

	for (; node != bridge; node = node->parent) {
		int control = node->kind == PCIE_PORT ? read_acs_control(node) : 0;

		all_read &= control >= 0;
		/* With direct translation, requests that ATS has translated pass all the same. */
		if (control > 0 && (control & (PCI_ACS_RR | PCI_ACS_CR)) && !(control & PCI_ACS_DT))
			text_append(list, FORMAT_BYTES, "%s%s", *list ? ", " : "", node->pci);
	}
	return all_read;
}

/* ACS matters only where a switch could pass the traffic straight from the adapter to its GPU. */
void check_acs(const struct checked_port *subject, struct check *check)
{
	const struct pcie_node *node = subject->node, *gpu = subject->gpu;
	struct error *outcome = &check->outcome;
	char ports[FORMAT_BYTES] = "";

	if (!subject->is_rail || !*subject->identity.pci || !is_placed(subject, outcome))
		return;
	if (!gpu || pcie_distance(node, gpu) > DISTANCE_PXB)
		return;
	const struct pcie_node *bridge = pcie_common_bridge(node, gpu);
	bool all_read = list_redirecting(node, bridge, ports);

	all_read &= list_redirecting(gpu, bridge, ports);
	if (*ports)
		error_set(outcome, "acs",
			  "turn ACS off in the firmware's settings, or for each port with 'setpci -s ADDRESS "
			  "ECAP_ACS+6.w=0'",
			  "ACS on %s sends the traffic between %s and GPU %s round by the CPU", ports,
			  subject->port->device, gpu->pci);
	else if (!all_read)
		check_cannot(outcome, "run it as root", "only root can read the switches' configuration");
	else
		check_pass(outcome, "ACS does not redirect the traffic between %s and GPU %s",
			   subject->port->device, gpu->pci);
}

/* Arm's GPU hosts are built to run with translation. */
static bool is_x86(void)
{
	struct utsname names;

	return uname(&names) == 0 && strcmp(names.machine, "x86_64") == 0;
}

void check_iommu(const struct checked_port *subject, struct check *check)
{
	const char *device = subject->port->device;
	struct error *outcome = &check->outcome;
	char folder[FORMAT_BYTES], group[32], mode[32];

	if (!subject->is_rail || !*subject->identity.pci)
		return;
	sysfs_link(FORMAT("%s/iommu_group", adapter_folder(subject->port, folder)), group, sizeof group);
	sysfs_text(mode, sizeof mode, "%s/iommu_group/type", folder);
	if (!*group)
		check_pass(outcome, "%s is behind no IOMMU", device);
	else if (!*mode)
		check_cannot(outcome, NULL, "sysfs does not give the IOMMU's mode");
	else if (strcmp(mode, "identity") == 0)
		check_pass(outcome, "the IOMMU passes %s through", device);
	else if (subject->gpu && is_x86())
		error_set(outcome, "iommu", "boot with iommu=pt",
			  "the IOMMU translates for %s (mode %s), which slows or breaks its access to GPU "
			  "memory",
			  device, mode);
	else if (is_placed(subject, outcome))
		check_pass(outcome, "the IOMMU translates for %s (mode %s)", device, mode);
}
