/* SPDX-License-Identifier: BSD-2-Clause */
/* The checks of one host's adapters, ports, limits and clock. */
#include "host/checkup.h"

#include "host/clockcheck.h"
#include "host/sysfs.h"
#include "host/topology.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define ENOUGH_LOCKED_BYTES GIB

enum { ROCE_HEADER_BYTES = 20 + 8 + 12 + 16 + 4 }; /* IPv4, UDP, transport, a write's address, checksum */

void check_record(struct check check, const char *kind, const char *remedy, const char *format, ...)
{
	va_list arguments;
	char message[1024];

	va_start(arguments, format);
	vsnprintf(message, sizeof message, format, arguments);
	va_end(arguments);
	json_array_append_new(check.list,
			      json_pack("{ss ss* so* so so ss* so}", "step", check.step, "kind", kind, "port",
					check.port ? json_integer(check.port) : NULL, "device",
					text_to_json(check.device), "message", text_to_json(message),
					"remedy", remedy, "passed", json_boolean(!kind)));
}

static const char driver_remedy[] = "load its kernel modules, and install ibverbs-providers";

static const char *state_remedy(const struct port *port)
{
	if (port->link != LINK_IB)
		return "bring its interface up, and check the cable and the switch's port";
	if (strcmp(port->state, "down") == 0)
		return "check the cable and the switch's port";
	return "it has a link that no subnet manager has set up: start one, such as opensm";
}

static void check_state(struct check check, const struct port *port)
{
	char remedy[256];

	snprintf(remedy, sizeof remedy, "%s; if it is unused, name another with --device or --peer-device",
		 state_remedy(port));
	if (!port_is_active(port))
		check_record(check, "port_down", remedy, "%s is %s", port_name(port).text, port->state);
	else if (port->gbps)
		check_pass(check, "%s is active at %g Gb/s", port_name(port).text, port->gbps);
	else
		check_pass(check, "%s is active", port_name(port).text);
}

static bool is_routable(const struct port *port)
{
	return ip_is_set(&port->address) && !ip_is_link_local(&port->address);
}

/* An inventory lists a port once for each address. This is the entry that a test would prefer. */
static const struct port *best_entry(const struct port *first, const struct port *end)
{
	const struct port *best = first;

	for (const struct port *port = first; port < end && port_is_same(port, first); port++)
		if (port->link != LINK_IB && is_routable(port) &&
		    (!is_routable(best) || best->link == LINK_ROCE_V1))
			best = port;
	return best;
}

static void check_gids(struct check check, const struct port *port)
{
	const char *remedy = port->link == LINK_IB ? "check the subnet manager's log"
						   : "give the port's interface an IP address";

	if (port->gid_index < 0)
		check_record(check, "gid", remedy, "%s:%d has no GID", port->device, port->number);
	else if (port->link != LINK_IB && !is_routable(port))
		check_record(check, "gid", remedy, "%s:%d has no GID with a routable address", port->device,
			     port->number);
	else
		check_pass(check, "%s:%d has GID %d, %s, for %s", port->device, port->number, port->gid_index,
			   ip_show(port->link == LINK_IB ? &port->gid : &port->address).text,
			   link_names[port->link]);
}

static void check_mtu(struct check check, const struct port *port)
{
	bool roce = port->link == LINK_ROCE_V1 || port->link == LINK_ROCE_V2;
	long long carried = roce ? sysfs_number(0, "class/net/%s/mtu", port->interface) : 0;
	char text[256] = "";

	text_append(text, sizeof text, "%s:%d has MTU %d", port->device, port->number, port->mtu);
	if (carried)
		text_append(text, sizeof text, ", on %s with MTU %lld", port->interface, carried);
	if (carried && carried < port->mtu + ROCE_HEADER_BYTES)
		check_record(check, "mtu", "raise the interface's MTU",
			     "%s, whose frames cannot hold its packets", text);
	else
		check_pass(check, "%s", text);
}

/* Returns how many ports there are. A device node that was @refused has its own finding. */
static unsigned check_ports(json_t *checks, const struct inventory *inventory, bool refused)
{
	const struct port *end = inventory->ports + inventory->port_count, *last = NULL;
	unsigned count = 0;

	for (const struct port *port = inventory->ports; port < end; last = port++) {
		if (port_is_interface(port) || (last && port_is_same(last, port)))
			continue;
		count++;
		if (*port->unusable && !refused)
			check_record((struct check){ checks, "adapter", port->device }, "no_driver",
				     driver_remedy, "an RDMA adapter cannot be used: %s %s", port->device,
				     port->unusable);
		if (*port->unusable)
			continue;
		check_state((struct check){ checks, "port", port->device, port->number }, port);
		if (!port_is_active(port) || *port->adapter)
			continue;
		const struct port *best = best_entry(port, end);

		check_gids((struct check){ checks, "gid", port->device, port->number }, best);
		check_mtu((struct check){ checks, "mtu", port->device, port->number }, best);
		topology_check_pcie((struct check){ checks, "pcie", port->device, port->number }, port);
		topology_check_numa((struct check){ checks, "numa", port->device, port->number }, port);
	}
	return count;
}

struct nodes {
	json_t *checks;
	unsigned refused;
};

static void check_node(const char *name, void *context)
{
	struct nodes *nodes = context;
	char device[96], path[320];

	sysfs_text(device, sizeof device, "class/infiniband_verbs/%s/ibdev", name);
	snprintf(path, sizeof path, "/dev/infiniband/%s", name);
	struct check check = { nodes->checks, "permissions", device };

	if (faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS) == 0) {
		check_pass(check, "%s can be read and written", path);
		return;
	}
	nodes->refused++;
	check_record(check, "permissions",
		     errno == ENOENT
			     ? "in a container, pass /dev/infiniband in; elsewhere, check that udev runs"
			     : "give it mode 0666, as rdma-core's udev rules do, or join its group",
		     "%s%s%s cannot be used: %m", path, *device ? " of " : "", device);
}

/* Returns whether the host has an adapter, usable or not. */
static bool check_adapters(json_t *checks, const struct inventory *inventory)
{
	struct check check = { checks, "adapter" };
	struct nodes nodes = { json_array() };

	sysfs_each("class/infiniband_verbs/uverbs*", check_node, &nodes);
	sysfs_each("class/misc/rdma_cm", check_node, &nodes);
	unsigned ports = check_ports(checks, inventory, nodes.refused);

	json_array_extend(checks, nodes.checks);
	json_decref(nodes.checks);
	if (*inventory->driverless && !nodes.refused)
		check_record(check, "no_driver", driver_remedy, "an RDMA adapter cannot be used: %s",
			     inventory->driverless);
	else if (!ports && !*inventory->driverless)
		check_record(
			check, "no_adapter",
			"if one is fitted, look for it with 'lspci'; without one, rdmameter measures only "
			"shared memory and TCP",
			"this machine has no RDMA adapter");
	return ports || *inventory->driverless;
}

/* CAP_IPC_LOCK lifts the limit, but not inside a user namespace, so ask the kernel. No page is touched. */
static bool may_lock(size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);

	return memory != MAP_FAILED && munmap(memory, bytes) == 0;
}

static void check_memlock(struct check check)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur == RLIM_INFINITY)
		check_pass(check, "locked memory is unlimited");
	else if (limit.rlim_cur >= ENOUGH_LOCKED_BYTES)
		check_pass(check, "the locked-memory limit is %s", show_bytes(limit.rlim_cur).text);
	else if (may_lock(limit.rlim_cur + MIB))
		check_pass(check, "the locked-memory limit is %s, but does not bind this privileged process",
			   show_bytes(limit.rlim_cur).text);
	else
		check_record(check, "memlock",
			     "raise it with 'ulimit -l unlimited', memlock in limits.conf, or a service's "
			     "LimitMEMLOCK",
			     "the locked-memory limit (ulimit -l) is only %s, and registered memory counts "
			     "against it",
			     show_bytes(limit.rlim_cur).text);
}

static int check_clock(struct check check, enum rdmm_clock_source source, struct error *err)
{
	struct error verdict = { 0 };
	struct clock_check outcome;
	struct rdmm_clock clock;

	if (clock_open(&clock, source, err) || clock_check_run(&clock, &outcome, err))
		return -1;
	if (clock_check_judge(&outcome, &verdict))
		check_record(check, verdict.code, verdict.remedy, "%s", verdict.message);
	else
		check_pass(check, "the %s clock is steady on %u processor%s", clock_names[clock.source],
			   outcome.processors, outcome.processors == 1 ? "" : "s");
	return 0;
}

int checkup_run(json_t *checks, const struct inventory *inventory, const struct settings *settings,
		bool with_verbs, struct error *err)
{
	if (with_verbs && check_adapters(checks, inventory)) {
		check_memlock((struct check){ checks, "memlock" });
		topology_check_gpus((struct check){ checks, "gpu" });
	}
	return check_clock((struct check){ checks, "clock" }, settings->clock, err);
}
