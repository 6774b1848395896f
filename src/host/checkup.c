/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs the checks of one host's adapters, ports, limits and clock, and compares the adapters. */
#include "host/checkup.h"

#include "host/adapters.h"
#include "host/checks/checks.h"
#include "host/clockcheck.h"
#include "host/identity.h"
#include "host/map.h"
#include "host/rail_list.h"
#include "host/sysfs.h"
#include "util/fatal.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct checkup {
	struct checks *checks;
	const struct inventory *inventory;
	struct rail_list rails;
	json_t *errors_before;	    /* by port */
	const struct host_map *map; /* or NULL */
	struct pcie_tree own_tree;  /* the kernel's, if the map has a file's */
	const struct pcie_tree *tree;
	struct error no_tree;
};

struct check *checks_add(struct checks *checks, const char *step, const char *device, int port)
{
	if (checks->count == MAX_CHECKS ||
	    (checks->count && !*checks->items[checks->count - 1].outcome.message))
		checks->count--;
	struct check *check = &checks->items[checks->count++];

	*check = (struct check){ .port = port };
	TEXT_COPY(check->step, step);
	TEXT_COPY(check->device, device);
	return check;
}

static const char driver_remedy[] = "load its kernel modules, and install ibverbs-providers";

static const struct {
	const char *step;
	void (*run)(const struct checked_port *subject, struct check *check);
} port_checks[] = {
	{ "rate", check_rate },
	{ "gid", check_gids },
	{ "mtu", check_mtu },
	{ "firmware", check_firmware },
	{ "counters", check_link_errors },
	{ "pfc", check_pfc },
	{ "ecn", check_ecn },
	{ "trust", check_trust },
	{ "pcie", check_pcie_links },
	{ "acs", check_acs },
	{ "iommu", check_iommu },
	{ "numa", check_numa },
};

static struct adapter_identity identify(const struct port *port)
{
	struct adapter_identity identity = adapter_identify(port);

	adapter_read_serial(port, &identity);
	return identity;
}

static void check_port(struct checkup *c, const struct port *port, bool is_rail)
{
	struct check *state = checks_add(c->checks, "port", port->device, port->number);
	struct checked_port subject = {
		.port = port,
		.is_rail = is_rail,
		.identity = identify(port),
		.no_tree = &c->no_tree,
		.errors_before = json_object_get(c->errors_before, port_name(port).text),
	};

	state->identity = subject.identity;
	check_state(port, &state->outcome);
	if (!port_is_active(port))
		return;
	subject.node = pcie_tree_find(c->tree, subject.identity.pci);
	if (c->map)
		subject.gpu = pcie_tree_find(c->tree, host_map_find(c->map, port)->gpu_pci);
	for (size_t i = 0; i < ARRAY_SIZE(port_checks); i++)
		port_checks[i].run(&subject,
				   checks_add(c->checks, port_checks[i].step, port->device, port->number));
}

static const struct port *find_adapter(const struct inventory *inventory, const char *name)
{
	for_each_port(port, inventory)
		if (!port_is_interface(port) && strcmp(adapter_name(port), name) == 0)
			return port;
	return NULL;
}

/* 0 if this process may use the device node @name, and otherwise an errno. */
static int node_refusal(const char *name)
{
	return faccessat(AT_FDCWD, FORMAT("/dev/infiniband/%s", name), R_OK | W_OK, AT_EACCESS) ? errno : 0;
}

/* Whether the adapter @name has a device node that is missing or closed to us, which check_node() reports. */
static bool is_refused(const char *name)
{
	char device[96];

	for_each_in_sysfs(node, "class/infiniband_verbs/uverbs*") {
		sysfs_text(device, sizeof device, "class/infiniband_verbs/%s/ibdev", node.name);
		if ((!*name || strcmp(device, name) == 0) && node_refusal(node.name))
			return true;
	}
	return false;
}

static bool has_usable_port(const struct inventory *inventory, double least_gbps)
{
	for_each_port(port, inventory)
		if (!port_is_interface(port) && port_is_active(port) && port_rank_gbps(port) >= least_gbps)
			return true;
	return false;
}

/* A container sees all of the host's adapters in sysfs, and has device nodes only for its own. */
static void check_node(struct checkup *c, const char *name)
{
	char device[96];

	sysfs_text(device, sizeof device, "class/infiniband_verbs/%s/ibdev", name);
	const struct port *port = find_adapter(c->inventory, device);
	struct check *check = checks_add(c->checks, "permissions", port ? port->device : device, 0);
	struct error *outcome = &check->outcome;
	const char *path = FORMAT("/dev/infiniband/%s%s%s", name, *device ? " of " : "", device);
	int refusal = node_refusal(name);
	bool was_opened = port && !*port->unusable;

	if (port && !was_opened && refusal)
		check->identity = identify(port);
	if (!refusal || (refusal == ENOENT && was_opened))
		check_pass(outcome, "%s can be read and written", path);
	else if (refusal != ENOENT)
		error_set(outcome, "permissions",
			  "give it mode 0666, as rdma-core's udev rules do, or join its group",
			  "%s cannot be used: %s", path, strerror(refusal));
	else if (has_usable_port(c->inventory, port ? port->gbps : 0))
		check_leave_out(outcome, "no device node in /dev/infiniband");
	else
		error_set(outcome, "permissions",
			  "in a container, pass /dev/infiniband in; elsewhere, check that udev runs",
			  "%s cannot be used: %s", path, strerror(refusal));
}

static void check_unusable(struct checkup *c, const struct port *port)
{
	if (is_refused(adapter_name(port)))
		return;
	struct check *check = checks_add(c->checks, "adapter", port->device, 0);

	check->identity = identify(port);
	error_set(&check->outcome, "no_driver", driver_remedy, "an RDMA adapter cannot be used: %s %s",
		  port->device, port->unusable);
}

static void check_adapters(struct checkup *c)
{
	for (unsigned i = 0; i < c->rails.count; i++)
		check_port(c, c->rails.rails[i], true);
	for (unsigned i = 0; i < c->rails.left_out_count; i++) {
		const struct port *port = c->rails.left_out[i];

		if (*port->unusable)
			check_unusable(c, port);
		else
			check_port(c, port, false);
	}
	for_each_in_sysfs(node, "class/{infiniband_verbs/uverbs*,misc/rdma_cm}")
		check_node(c, node.name);
}

static bool are_peers(const struct check *a, const struct check *b)
{
	return *a->peers && strcmp(a->step, b->step) == 0 && strcmp(a->peers, b->peers) == 0;
}

static unsigned count_alike(const struct checks *checks, const struct check *check)
{
	unsigned count = 0;

	for_each_check(other, checks)
		count += are_peers(check, other) && strcmp(check->value, other->value) == 0;
	return count;
}

/* The peer of @check that the others should be like: the fastest, or else one with the commonest value, and
 * of two the higher. */
static const struct check *find_model(const struct checks *checks, const struct check *check)
{
	bool by_rate = strcmp(check->step, "rate") == 0;
	const struct check *model = NULL;
	double best = 0;

	for_each_check(other, checks) {
		if (!are_peers(check, other) || (model && strcmp(model->value, other->value) == 0))
			continue;
		double score = by_rate ? strtod(other->value, NULL) : count_alike(checks, other);

		if (!model || score > best || (score == best && strverscmp(other->value, model->value) > 0)) {
			best = score;
			model = other;
		}
	}
	return model;
}

static void compare_adapters(struct checks *checks)
{
	for (struct check *check = checks->items; check < checks->items + checks->count; check++) {
		const struct check *model = *check->peers ? find_model(checks, check) : NULL;
		bool by_rate = strcmp(check->step, "rate") == 0;

		if (!model || strcmp(model->value, check->value) == 0)
			continue;
		error_set(&check->outcome, check->step,
			  by_rate ? "check the cable and the switch's port; if it is meant to be slower, say "
				    "how many rails there are with --require-adapters"
				  : "make them all alike",
			  "%s has %s, unlike %u of the %s: %s has %s", check->device, check->value,
			  count_alike(checks, model), check->peers, model->device, model->value);
	}
}

static void check_gpus(struct checkup *c)
{
	static const unsigned vendors[] = { PCI_VENDOR_NVIDIA, PCI_VENDOR_AMD };

	for (size_t i = 0; i < ARRAY_SIZE(vendors); i++) {
		bool found = false;

		for_each_pcie_node(node, c->tree)
			found |= node->kind == PCIE_GPU && node->vendor == vendors[i];
		if (found)
			check_gpu_memory(vendors[i], &checks_add(c->checks, "gpu", "", 0)->outcome);
	}
}

static void load_tree(struct checkup *c)
{
	c->tree = &c->own_tree;
	c->map = host_map_get(&c->no_tree);
	if (c->map && !*c->map->file)
		c->tree = &c->map->tree;
	else
		pcie_tree_discover(&c->own_tree, &c->no_tree);
}

/* For a host that has no port at all, or an adapter that has none. */
static void check_driverless(struct checkup *c, bool has_port)
{
	const char *driverless = c->inventory->driverless;
	struct error *outcome = &checks_add(c->checks, "adapter", "", 0)->outcome;

	if (*driverless && !is_refused(""))
		error_set(outcome, "no_driver", driver_remedy, "an RDMA adapter cannot be used: %s",
			  driverless);
	else if (!*driverless && !has_port)
		error_set(outcome, "no_adapter",
			  "if one is fitted, look for it with 'lspci'; without one, rdmameter measures only "
			  "shared memory and TCP",
			  "this machine has no RDMA adapter");
}

static void check_host(struct checkup *c, bool with_verbs)
{
	bool has_port = c->rails.count || c->rails.left_out_count;

	if (has_port)
		load_tree(c);
	if (has_port || with_verbs)
		check_adapters(c);
	compare_adapters(c->checks);
	if (!with_verbs)
		return;
	check_driverless(c, has_port);
	if (has_port || *c->inventory->driverless)
		check_memlock(&checks_add(c->checks, "memlock", "", 0)->outcome);
	if (has_port)
		check_gpus(c);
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
	struct checkup *c = memory_or_exit(calloc(1, sizeof *c));
	struct error of_clock = { 0 };

	c->checks = checks;
	c->inventory = inventory;
	rail_list_find(&c->rails, inventory);
	c->errors_before = json_object();
	for_each_port(port, inventory)
		if (!port_is_interface(port) && !json_object_get(c->errors_before, port_name(port).text))
			json_object_set_new(c->errors_before, port_name(port).text, link_errors_read(port));
	/* The clock comes first, so that the error counters have some time to rise. */
	int rc = check_clock(settings->clock, &of_clock, err);

	if (!rc) {
		check_host(c, with_verbs);
		checks_add(checks, "clock", "", 0)->outcome = of_clock;
	}
	json_decref(c->errors_before);
	free(c);
	return rc;
}
