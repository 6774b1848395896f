/* SPDX-License-Identifier: BSD-2-Clause */
/* The checks of one host's adapters, ports, limits and clock. */
#include "host/checkup.h"

#include "host/clockcheck.h"
#include "host/pcie.h"
#include "host/sysfs.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define ENOUGH_LOCKED_BYTES GIB

enum { ROCE_HEADER_BYTES = 20 + 8 + 12 + 16 + 4 }; /* IPv4, UDP, transport, a write's address, checksum */

/* Returns where the new check's outcome goes. One that said nothing gives up its place to the next. */
static struct error *add_check(struct checks *checks, const char *step, const char *device, int port)
{
	if (checks->count == MAX_CHECKS ||
	    (checks->count && !*checks->items[checks->count - 1].outcome.message))
		checks->count--;
	struct check *check = &checks->items[checks->count++];

	*check = (struct check){ .port = port };
	TEXT_COPY(check->step, step);
	TEXT_COPY(check->device, device);
	return &check->outcome;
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

static void check_state(const struct port *port, struct error *outcome)
{
	const char *remedy = FORMAT("%s; if it is unused, name another with --device or --peer-device",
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

static void check_gids(const struct port *port, struct error *outcome)
{
	const char *remedy = port->link == LINK_IB ? "check the subnet manager's log"
						   : "give the port's interface an IP address";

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

static void check_mtu(const struct port *port, struct error *outcome)
{
	long long carried = port_is_roce(port) ? sysfs_number(0, "class/net/%s/mtu", port->interface) : 0;
	char *text = FORMAT("%s:%d has MTU %d", port->device, port->number, port->mtu);

	if (carried)
		text_append(text, FORMAT_BYTES, ", on %s with MTU %lld", port->interface, carried);
	if (carried && carried < port->mtu + ROCE_HEADER_BYTES)
		error_set(outcome, "mtu", "raise the interface's MTU",
			  "%s, whose frames cannot hold its packets", text);
	else
		check_pass(outcome, "%s", text);
}

/* For an active verbs port. */
static const struct {
	const char *step;
	void (*run)(const struct port *port, struct error *outcome);
} port_checks[] = {
	{ "gid", check_gids },
	{ "mtu", check_mtu },
	{ "pcie", pcie_check_link },
	{ "numa", pcie_check_numa },
};

static void check_port(struct checks *checks, const struct port *port)
{
	check_state(port, add_check(checks, "port", port->device, port->number));
	if (!port_is_active(port) || *port->adapter)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(port_checks); i++)
		port_checks[i].run(port, add_check(checks, port_checks[i].step, port->device, port->number));
}

/* Returns whether there is a port. A device node that was @refused has a finding of its own. */
static bool check_ports(struct checks *checks, const struct inventory *inventory, bool refused)
{
	const struct port *last = NULL;

	for_each_port(port, inventory) {
		if (port_is_interface(port) || (last && port_is_same(last, port)))
			continue;
		last = port;
		if (!*port->unusable)
			check_port(checks, best_entry(port, inventory->ports + inventory->port_count));
		else if (!refused)
			error_set(add_check(checks, "adapter", port->device, 0), "no_driver", driver_remedy,
				  "an RDMA adapter cannot be used: %s %s", port->device, port->unusable);
	}
	return last != NULL;
}

static bool may_use_node(const char *name)
{
	return faccessat(AT_FDCWD, FORMAT("/dev/infiniband/%s", name), R_OK | W_OK, AT_EACCESS) == 0;
}

static void check_node(struct checks *checks, const char *name)
{
	char device[96];

	sysfs_text(device, sizeof device, "class/infiniband_verbs/%s/ibdev", name);
	struct error *outcome = add_check(checks, "permissions", device, 0);

	if (may_use_node(name))
		check_pass(outcome, "/dev/infiniband/%s can be read and written", name);
	else
		error_set(outcome, "permissions",
			  errno == ENOENT
				  ? "in a container, pass /dev/infiniband in; elsewhere, check that udev runs"
				  : "give it mode 0666, as rdma-core's udev rules do, or join its group",
			  "/dev/infiniband/%s%s%s cannot be used: %m", name, *device ? " of " : "", device);
}

/* Returns whether the host has an adapter, usable or not. */
static bool check_adapters(struct checks *checks, const struct inventory *inventory)
{
	const char *nodes = "class/{infiniband_verbs/uverbs*,misc/rdma_cm}";
	bool refused = false;

	for_each_in_sysfs(node, nodes)
		refused |= !may_use_node(node.name);
	bool found = check_ports(checks, inventory, refused) || *inventory->driverless;

	for_each_in_sysfs(node, nodes)
		check_node(checks, node.name);
	if (*inventory->driverless && !refused)
		error_set(add_check(checks, "adapter", "", 0), "no_driver", driver_remedy,
			  "an RDMA adapter cannot be used: %s", inventory->driverless);
	else if (!found)
		error_set(add_check(checks, "adapter", "", 0), "no_adapter",
			  "if one is fitted, look for it with 'lspci'; without one, rdmameter measures only "
			  "shared memory and TCP",
			  "this machine has no RDMA adapter");
	return found;
}

/* CAP_IPC_LOCK lifts the limit, but not inside a user namespace, so ask the kernel. No page is touched. */
static bool may_lock(size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);

	return memory != MAP_FAILED && munmap(memory, bytes) == 0;
}

static void check_memlock(struct error *outcome)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur == RLIM_INFINITY)
		check_pass(outcome, "locked memory is unlimited");
	else if (limit.rlim_cur >= ENOUGH_LOCKED_BYTES)
		check_pass(outcome, "the locked-memory limit is %s", show_bytes(limit.rlim_cur).text);
	else if (may_lock(limit.rlim_cur + MIB))
		check_pass(outcome,
			   "the locked-memory limit is %s, but does not bind this privileged process",
			   show_bytes(limit.rlim_cur).text);
	else
		error_set(outcome, "memlock",
			  "raise it with 'ulimit -l unlimited', memlock in limits.conf, or a service's "
			  "LimitMEMLOCK",
			  "the locked-memory limit (ulimit -l) is only %s, and registered memory counts "
			  "against it",
			  show_bytes(limit.rlim_cur).text);
}

static int check_clock(enum rdmm_clock_source source, struct error *outcome, struct error *err)
{
	struct clock_check check;
	struct rdmm_clock clock;

	if (clock_open(&clock, source, err) || clock_check_run(&clock, &check, err))
		return -1;
	if (clock_check_judge(&check, outcome) == 0)
		check_pass(outcome, "the %s clock is steady on %u CPU%s", clock_names[clock.source],
			   check.cpus, check.cpus == 1 ? "" : "s");
	return 0;
}

int checkup_run(struct checks *checks, const struct inventory *inventory, const struct settings *settings,
		bool with_verbs, struct error *err)
{
	if (with_verbs && check_adapters(checks, inventory)) {
		check_memlock(add_check(checks, "memlock", "", 0));
		pcie_check_gpus(add_check(checks, "gpu", "", 0));
	}
	return check_clock(settings->clock, add_check(checks, "clock", "", 0), err);
}
