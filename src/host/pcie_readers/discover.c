/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks hwloc for this host's PCIe tree. */
#include "host/pcie_readers/readers.h"

#include "host/sysfs.h"

#include <stdio.h>
#include <stdlib.h>

static struct pcie_node describe(hwloc_topology_t topology, hwloc_obj_t object)
{
	hwloc_obj_t near = hwloc_get_non_io_ancestor_obj(topology, object);
	hwloc_obj_t socket = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, object);
	struct pcie_node node = { .parent = object->parent->userdata,
				  .kind = PCIE_HOST_BRIDGE,
				  .numa_node = only_member(near->nodeset),
				  .socket = socket ? (int)socket->os_index : -1 };
	const struct hwloc_pcidev_attr_s *pci = &object->attr->pcidev;

	if (object->type == HWLOC_OBJ_BRIDGE) {
		const struct hwloc_bridge_attr_s *bridge = &object->attr->bridge;

		if (bridge->upstream_type == HWLOC_OBJ_BRIDGE_HOST) {
			snprintf(node.pci, sizeof node.pci, "%04x:%02x", bridge->downstream.pci.domain,
				 bridge->downstream.pci.secondary_bus);
			return node;
		}
		pci = &bridge->upstream.pci;
	}
	snprintf(node.pci, sizeof node.pci, "%04x:%02x:%02x.%x", pci->domain, pci->bus, pci->dev, pci->func);
	node.vendor = pci->vendor_id;
	node.kind = pcie_kind_of(pci->class_id, node.vendor, node.parent);
	return node;
}

/* hwloc lists a bridge before those below it. */
static void copy_tree(struct pcie_tree *tree, hwloc_topology_t topology)
{
	static const hwloc_obj_type_t types[] = { HWLOC_OBJ_BRIDGE, HWLOC_OBJ_PCI_DEVICE };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		hwloc_obj_t object = NULL;

		while ((object = hwloc_get_next_obj_by_type(topology, types[i], object))) {
			struct pcie_node node = describe(topology, object);

			object->userdata = pcie_tree_add(tree, &node);
		}
	}
}

static void prepare_environment(void)
{
	/* Its plug-ins would open OpenCL devices and X displays; Linux's own backend finds PCI devices. */
	setenv("HWLOC_PLUGINS_PATH", "", 0);
	setenv("HWLOC_HIDE_ERRORS", "2", 0);
	if (getenv("SYSFS_PATH"))
		setenv("HWLOC_FSROOT", SYSFS_PATH(".."), 0);
}

int pcie_discover(struct pcie_tree *tree, struct error *err)
{
	hwloc_topology_t topology;

	prepare_environment();
	if (hwloc_topology_init(&topology))
		return fail_memory(err);
	/* That backend would move this thread to each CPU in turn. */
	hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
	hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
	hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
	hwloc_topology_set_type_filter(topology, HWLOC_OBJ_BRIDGE, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
	hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
	int rc = hwloc_topology_load(topology);

	if (rc)
		error_set(err, "host_topology", "describe the host with --host-topology",
			  "hwloc cannot read this host's PCIe tree: %m");
	else
		copy_tree(tree, topology);
	hwloc_topology_destroy(topology);
	return rc;
}

__attribute__((visibility("default")))
const struct pcie_readers pcie_readers = { RDMAMETER_VERSION, pcie_discover, pcie_read_xml };
