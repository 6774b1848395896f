/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks a port's state, rate, GIDs and MTU, and its adapter's firmware and NUMA node. */
#include "host/checks/checks.h"

#include "host/adapters.h"
#include "host/cpus.h"
#include "host/map.h"
#include "host/sysfs.h"

#include <stdlib.h>
#include <string.h>

enum { ROCE_HEADER_BYTES = 20 + 8 + 12 + 16 + 4 }; /* IPv4, UDP, transport, a write's address, checksum */

static const char *state_remedy(const struct port *port)
{
	if (port->link != LINK_IB)
		return "bring its interface up, and check the cable and the switch's port";
	if (strcmp(port->state, "down") == 0)
		return "check the cable and the switch's port";
	return "it has a link that no subnet manager has set up: start one, such as opensm";
}

void check_state(const struct port *port, struct error *outcome)
{
	const char *remedy =
		FORMAT("%s; if it is unused, say how many rails there are with --require-adapters",
		       state_remedy(port));

	if (!port_is_active(port))
		error_set(outcome, "port_down", remedy, "%s is %s", port_name(port).text, port->state);
	else if (port->gbps)
		check_pass(outcome, "%s is active at %g Gb/s", port_name(port).text, port->gbps);
	else
		check_pass(outcome, "%s is active", port_name(port).text);
}

static bool is_routable(const struct port *port)
{
	return ip_is_set(&port->address) && !ip_is_link_local(&port->address);
}

void check_gids(const struct checked_port *subject, struct check *check)
{
	const struct port *port = subject->port;
	struct error *outcome = &check->outcome;
	const char *remedy = port->link == LINK_IB ? "check the subnet manager's log"
						   : "give the port's interface an IP address";

	if (*port->adapter)
		return;
	if (port->gid_index < 0)
		error_set(outcome, "gid", remedy, "%s:%d has no GID", port->device, port->number);
	else if (port->link != LINK_IB && !is_routable(port))
		error_set(outcome, "gid", remedy, "%s:%d has no GID with a routable address", port->device,
			  port->number);
	else
		check_pass(outcome, "%s:%d has GID %d, %s, for %s", port->device, port->number,
			   port->gid_index, ip_show(port->link == LINK_IB ? &port->gid : &port->address).text,
			   link_names[port->link]);
}

void check_mtu(const struct checked_port *subject, struct check *check)
{
	const struct port *port = subject->port;
	struct error *outcome = &check->outcome;
	long long carried = port_is_roce(port) ? sysfs_number(0, "class/net/%s/mtu", port->interface) : 0;
	char *text = FORMAT("%s:%d has MTU %d", port->device, port->number, port->mtu);

	if (*port->adapter)
		return;
	/* A port with no address has a finding already, and has not been set up. */
	if (subject->is_rail && (port->link == LINK_IB || is_routable(port)))
		TEXT_COPY(check->peers, "rails");
	TEXT_COPY(check->value, FORMAT("MTU %d", port->mtu));
	if (carried)
		text_append(text, FORMAT_BYTES, ", on %s with MTU %lld", port->interface, carried);
	if (carried && carried < port->mtu + ROCE_HEADER_BYTES)
		error_set(outcome, "mtu", "raise the interface's MTU",
			  "%s, whose frames cannot hold its packets", text);
	else
		check_pass(outcome, "%s", text);
}

/* A rail that came up slower would otherwise pass for a management port, and be left out. */
void check_rate(const struct checked_port *subject, struct check *check)
{
	const struct port *port = subject->port;

	if (!*subject->identity.board_id || !port->gbps)
		return;
	TEXT_COPY(check->peers,
		  FORMAT("%s ports of board %s", port->link == LINK_IB ? "InfiniBand" : "Ethernet",
			 subject->identity.board_id));
	TEXT_COPY(check->value, FORMAT("%g Gb/s", port->gbps));
	check_pass(&check->outcome, "%s runs at %s", port_name(port).text, check->value);
}

/* Each kind of board has firmware of its own. */
void check_firmware(const struct checked_port *subject, struct check *check)
{
	const struct adapter_identity *identity = &subject->identity;

	if (!*identity->pci && !*identity->board_id)
		return;
	if (!*identity->firmware) {
		check_cannot(&check->outcome, NULL, "sysfs does not give the version");
		return;
	}
	if (*identity->board_id)
		TEXT_COPY(check->peers, FORMAT("ports of board %s", identity->board_id));
	else if (subject->is_rail)
		TEXT_COPY(check->peers, "rails");
	TEXT_COPY(check->value, FORMAT("firmware %s", identity->firmware));
	check_pass(&check->outcome, "%s has %s", subject->port->device, check->value);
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

void check_numa(const struct checked_port *subject, struct check *check)
{
	const struct port *port = subject->port;
	struct error *outcome = &check->outcome;
	char nodes[256], with_memory[256], cpus[4096], stated[16], folder[FORMAT_BYTES];
	int node = host_map_node(port);

	sysfs_text(nodes, sizeof nodes, "devices/system/node/online");
	if (!strpbrk(nodes, ",-") ||
	    !sysfs_text(stated, sizeof stated, "%s/numa_node", adapter_folder(port, folder)))
		return;
	sysfs_text(with_memory, sizeof with_memory, "devices/system/node/has_memory");
	sysfs_text(cpus, sizeof cpus, "devices/system/node/node%d/cpulist", node);
	if (node < 0)
		error_set(outcome, "numa",
			  "update the firmware, or write the node to the PCI device's numa_node in sysfs; in "
			  "a guest, set NCCL_TOPO_FILE",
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
