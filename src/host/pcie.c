/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks the PCIe side of an adapter: its link, its NUMA node, and its access to GPUs. */
#include "host/pcie.h"

#include "host/adapters.h"
#include "host/cpus.h"
#include "host/sysfs.h"
#include "util/text.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

enum { MAX_SWITCHES = 8, PCI_BASE_CLASS_DISPLAY = 0x03 };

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

void pcie_check_link(const struct port *port, struct error *outcome)
{
	struct pcie_link worst = { 0 }, most = { 0 };
	char *folder = FORMAT("class/infiniband/%s/device", port->device);
	bool at_switch = false;

	/* A virtual function has no link of its own. */
	if (sysfs_number(0, "%s/physfn/current_link_width", folder))
		text_append(folder, FORMAT_BYTES, "/physfn");
	/* Every second ancestor is a switch's upstream port; those between face the links already seen. */
	for (int level = 0; level <= MAX_SWITCHES; level++, text_append(folder, FORMAT_BYTES, "/../..")) {
		struct pcie_link link = read_link(folder, "current");

		if (link_gbps(link) <= 0)
			break;
		if (!level || link_gbps(link) < link_gbps(worst)) {
			worst = link;
			most = read_link(folder, "max");
			at_switch = level;
		}
	}
	if (!worst.lanes)
		return;
	char *text = FORMAT("the PCIe link of %s%s is x%d at %g GT/s", at_switch ? "a switch above " : "",
			    port->device, worst.lanes, worst.gts);

	if (link_gbps(most) > link_gbps(worst))
		text_append(text, FORMAT_BYTES, " (it could be x%d at %g GT/s)", most.lanes, most.gts);
	if (link_gbps(worst) >= port->gbps)
		check_pass(outcome, "%s, which carries up to %.0f Gb/s", text, link_gbps(worst));
	else
		error_set(outcome, "pcie", pcie_remedy(worst, most),
			  "%s, which carries at most %.0f of port %d's %g Gb/s", text, link_gbps(worst),
			  port->number, port->gbps);
}

/* Whether @number is in one of the kernel's lists, such as 0-15,32-47. */
static bool list_has(const char *list, long number)
{
	for (char *end;; list = end + 1) {
		long first = strtol(list, &end, 10), last = *end == '-' ? strtol(end + 1, &end, 10) : first;

		if (end != list && first <= number && number <= last)
			return true;
		if (*end != ',')
			return false;
	}
}

static bool may_run_on(const char *cpus)
{
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (list_has(cpus, cpu) && cpu_allowed(cpu))
			return true;
	return false;
}

void pcie_check_numa(const struct port *port, struct error *outcome)
{
	char nodes[256], with_memory[256], cpus[4096], stated[16];
	int node = adapter_node(port);

	sysfs_text(nodes, sizeof nodes, "devices/system/node/online");
	if (!strpbrk(nodes, ",-") ||
	    !sysfs_text(stated, sizeof stated, "class/infiniband/%s/device/numa_node", port->device))
		return;
	sysfs_text(with_memory, sizeof with_memory, "devices/system/node/has_memory");
	sysfs_text(cpus, sizeof cpus, "devices/system/node/node%d/cpulist", node);
	if (node < 0)
		error_set(outcome, "numa",
			  "update the firmware, or write the node to the PCI device's numa_node in sysfs",
			  "the firmware does not say which of NUMA nodes %s has %s, so nothing can be placed "
			  "near it",
			  nodes, port->device);
	else if (*cpus && !may_run_on(cpus))
		error_set(
			outcome, "numa",
			"widen the affinity (taskset, numactl, the job's cpuset), or use an adapter on this "
			"process's node",
			"%s is on NUMA node %d, and this process may run on none of its CPUs (%s)",
			port->device, node, cpus);
	else if (*with_memory && !list_has(with_memory, node))
		error_set(outcome, "numa", "fit memory to that node, or move the adapter to another",
			  "%s is on NUMA node %d, which has no memory", port->device, node);
	else
		check_pass(outcome, "%s is on NUMA node %d%s%s", port->device, node,
			   *cpus ? ", with CPUs " : "", cpus);
}

static bool has_gpu(void)
{
	for_each_in_sysfs(slot, "bus/pci/devices/*")
		if (sysfs_number(0, "bus/pci/devices/%s/vendor", slot.name) == PCI_VENDOR_NVIDIA &&
		    sysfs_number(0, "bus/pci/devices/%s/class", slot.name) >> 16 == PCI_BASE_CLASS_DISPLAY)
			return true;
	return false;
}

static bool is_loaded(const char *module)
{
	char state[16];

	return sysfs_text(state, sizeof state, "module/%s/initstate", module);
}

void pcie_check_gpus(struct error *outcome)
{
	const char *module = is_loaded("nvidia_peermem") ? "nvidia_peermem" : "nv_peer_mem";
	struct utsname kernel;
	char taint[32];

	if (!has_gpu())
		return;
	uname(&kernel);
	/* Only NVIDIA's open modules export a dma-buf. The others taint the kernel as proprietary. */
	sysfs_text(taint, sizeof taint, "module/nvidia/taint");
	if (!is_loaded("nvidia"))
		check_pass(outcome,
			   "there is an NVIDIA GPU, but its driver is not loaded, so CUDA is not in use");
	else if (is_loaded(module))
		check_pass(outcome, "GPU memory can be registered through %s", module);
	else if (strchr(taint, 'P'))
		error_set(
			outcome, "gpu",
			"run 'modprobe nvidia_peermem', or install NVIDIA's open kernel modules",
			"GPU memory cannot be registered: nvidia_peermem is not loaded, and the proprietary "
			"driver has no dma-buf");
	else if (strverscmp(kernel.release, "5.12") < 0)
		error_set(
			outcome, "gpu", "run 'modprobe nvidia_peermem', or move to Linux 5.12 or later",
			"GPU memory cannot be registered: nvidia_peermem is not loaded, and Linux %s is too "
			"old for dma-buf",
			kernel.release);
	else
		check_pass(outcome,
			   "the kernel and NVIDIA's open driver can register GPU memory as a dma-buf");
}
