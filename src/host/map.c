/* SPDX-License-Identifier: BSD-2-Clause */
/* Places the host's adapters in its PCIe tree, and shares the GPUs among them. */
#include "host/map.h"

#include "host/adapters.h"
#include "host/sysfs.h"
#include "util/fatal.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct host_map *the_map;

static const struct pcie_readers *load_readers(struct error *err)
{
	void *plugin = dlopen("rdmameter-pcie.so", RTLD_NOW | RTLD_LOCAL);
	const struct pcie_readers *readers = plugin ? dlsym(plugin, "pcie_readers") : NULL;

	if (!readers)
		error_set(err, "host_topology", "install hwloc and Expat, and reinstall rdmameter",
			  "cannot load the PCIe plug-in: %s", dlerror());
	else if (strcmp(readers->version, RDMAMETER_VERSION) != 0)
		error_set(err, "host_topology", "reinstall rdmameter", "the PCIe plug-in is of version %.20s",
			  readers->version);
	else
		return readers;
	return NULL;
}

int pcie_tree_discover(struct pcie_tree *tree, struct error *err)
{
	const struct pcie_readers *readers = load_readers(err);

	return readers ? readers->discover(tree, err) : -1;
}

/* NCCL_TOPO_FILE, or "". Cloud images set it in NCCL's own file, which also serves a far end under ssh. */
static const char *nccl_topo_file(char path[PATH_MAX])
{
	const char *given = getenv("NCCL_TOPO_FILE");

	if (given)
		return given;
	FILE *file = fopen(getenv("NCCL_CONF_FILE") ?: "/etc/nccl.conf", "re");
	char line[PATH_MAX];

	*path = '\0';
	while (file && !*path && fgets(line, sizeof line, file))
		sscanf(line, "NCCL_TOPO_FILE=%4095[^\r\n]", path);
	if (file)
		fclose(file);
	return path;
}

static struct adapter_place *add_place(struct host_map *map, const char *device, const struct pcie_node *node)
{
	struct adapter_place *place = &map->places[map->count++];

	*place = (struct adapter_place){ .node = node, .numa_node = node ? node->numa_node : -1 };
	TEXT_COPY(place->device, device);
	TEXT_COPY(place->pci, node ? node->pci : "");
	return place;
}

/* The socket of a NUMA node, as the tree's other devices have it. */
static int socket_of(const struct pcie_tree *tree, int numa_node)
{
	for_each_pcie_node(node, tree)
		if (node->numa_node == numa_node)
			return node->socket;
	return -1;
}

/* One that the tree lacks joins it at its NUMA node, after the @read_count nodes that were read. */
static void add_own_adapter(struct host_map *map, const char *name, long read_count)
{
	struct port port = { .number = 1 };
	struct pcie_node loose = { .kind = PCIE_ADAPTER };

	TEXT_COPY(port.device, name);
	adapter_pci(&port, loose.pci);
	loose.numa_node = adapter_node(&port);
	loose.socket = socket_of(&map->tree, loose.numa_node);
	const struct pcie_node *node = pcie_tree_find(&map->tree, loose.pci);

	bool is_in_tree = node && node - map->tree.nodes < read_count;

	if (!node && *loose.pci)
		node = pcie_tree_add(&map->tree, &loose);
	struct adapter_place *place = add_place(map, name, node);

	place->is_here = true;
	place->is_in_tree = is_in_tree;
	place->gbps = adapter_active_gbps(name);
	if (!*map->file || place->numa_node < 0)
		place->numa_node = loose.numa_node;
}

static bool has_place(const struct host_map *map, const struct pcie_node *node)
{
	for_each_place(place, map)
		if (place->node == node)
			return true;
	return false;
}

static void add_adapters(struct host_map *map)
{
	long read_count = map->tree.count;

	for_each_in_sysfs(device, "class/{infiniband,cxi}/*")
		if (map->count < MAX_PORTS)
			add_own_adapter(map, device.name, read_count);
	for_each_pcie_node(node, &map->tree)
		if (node->kind == PCIE_ADAPTER && map->count < MAX_PORTS && !has_place(map, node))
			add_place(map, node->device, node);
}

static void add_above(struct adapter_place *place, const char *name)
{
	TEXT_COPY(place->above[place->above_count], name);
	place->above_count++;
}

static void list_above(struct adapter_place *place)
{
	const struct pcie_node *node = place->node ? place->node->parent : NULL;

	/* The ports of one card share its link. */
	if (node && node->kind == PCIE_PORT)
		add_above(place, FORMAT("PCIe link below %s", node->pci));
	for (; node && place->above_count < MAX_ABOVE - 2; node = node->parent)
		if (node->kind == PCIE_SWITCH)
			add_above(place, FORMAT("PCIe switch %s", node->pci));
		else if (node->kind == PCIE_HOST_BRIDGE)
			add_above(place, FORMAT("host bridge %s", node->pci));
	if (place->numa_node >= 0)
		add_above(place, FORMAT("NUMA node %d", place->numa_node));
	if (place->node && place->node->socket >= 0)
		add_above(place, FORMAT("socket %d", place->node->socket));
}

struct gpu_list {
	unsigned count;
	const struct pcie_node *nodes[MAX_PCIE_GPUS];
	unsigned adapters[MAX_PCIE_GPUS]; /* how many each has been given */
};

/* Gives @place the nearest GPU that has the fewest adapters. */
static void choose_gpu(struct adapter_place *place, struct gpu_list *gpus)
{
	unsigned best = 0, least = UINT_MAX;

	for (unsigned i = 0; i < gpus->count; i++) {
		unsigned cost = pcie_cost(place->node, gpus->nodes[i]) * MAX_PORTS + gpus->adapters[i];

		if (cost < least) {
			least = cost;
			best = i;
		}
	}
	const struct pcie_node *gpu = gpus->nodes[best];

	gpus->adapters[best]++;
	TEXT_COPY(place->gpu_pci, gpu->pci);
	place->gpu_vendor = gpu->vendor ?: (unsigned)sysfs_number(0, "bus/pci/devices/%s/vendor", gpu->pci);
	place->distance = pcie_distance(place->node, gpu);
	if (place->numa_node < 0)
		place->numa_node = gpu->numa_node;
}

static int by_address(const void *first, const void *second)
{
	const struct adapter_place *a = first, *b = second;

	return strcmp(a->pci, b->pci) ?: strverscmp(a->device, b->device);
}

/* The rails choose before a management port does, and those with few GPUs to choose from before the rest. */
static int by_claim(const void *first, const void *second)
{
	const struct adapter_place *a = first, *b = second;

	if (a->gbps != b->gbps)
		return a->gbps > b->gbps ? -1 : 1;
	return (int)a->distance - (int)b->distance ?: by_address(a, b);
}

static void choose_gpus(struct host_map *map, struct gpu_list *gpus)
{
	memset(gpus->adapters, 0, sizeof gpus->adapters);
	for (unsigned i = 0; i < map->count; i++)
		if (map->places[i].node && gpus->count)
			choose_gpu(&map->places[i], gpus);
}

static int share_gpus(struct host_map *map, struct error *err)
{
	struct gpu_list gpus = { 0 };

	for_each_pcie_node(node, &map->tree) {
		if (node->kind != PCIE_GPU)
			continue;
		if (gpus.count == MAX_PCIE_GPUS)
			return fail(err, "host_topology", NULL, "the PCIe tree has more than %d GPUs",
				    MAX_PCIE_GPUS);
		gpus.nodes[gpus.count++] = node;
	}
	/* The first round only finds the distances. */
	choose_gpus(map, &gpus);
	qsort(map->places, map->count, sizeof *map->places, by_claim);
	choose_gpus(map, &gpus);
	qsort(map->places, map->count, sizeof *map->places, by_address);
	return 0;
}

static int fill_map(struct host_map *map, const char *path, struct error *err)
{
	const struct pcie_readers *readers = load_readers(err);

	if (!readers)
		return -1;
	TEXT_COPY(map->file, path);
	if (*path ? readers->read_xml(&map->tree, path, err) : readers->discover(&map->tree, err))
		return -1;
	add_adapters(map);
	if (share_gpus(map, err))
		return -1;
	for (unsigned i = 0; i < map->count; i++)
		list_above(&map->places[i]);
	return 0;
}

/* @path is "" for hwloc's own tree. */
static const struct host_map *get_map(const char *path, struct error *err)
{
	pthread_mutex_lock(&lock);
	if (!the_map) {
		struct host_map *map = memory_or_exit(calloc(1, sizeof *map));

		if (fill_map(map, path, err))
			free(map);
		else
			the_map = map;
	}
	const struct host_map *map = the_map;

	pthread_mutex_unlock(&lock);
	return map;
}

int host_map_use_file(const char *path, struct error *err)
{
	struct error why = { 0 };

	if (path && !*path)
		return fail(err, "usage", NULL, "--host-topology needs a file's name");
	if (path && !get_map(path, &why))
		return fail(err, "usage", why.remedy, "%s", why.message);
	return 0;
}

const struct host_map *host_map_get(struct error *err)
{
	char room[PATH_MAX];
	const char *path = nccl_topo_file(room);
	struct error why = { 0 };
	const struct host_map *map = get_map(path, &why);

	if (map)
		return map;
	if (*path)
		TEXT_COPY(why.remedy, "NCCL_TOPO_FILE names it: correct that, or set it to nothing");
	error_adopt(err, &why);
	return NULL;
}

const struct adapter_place *host_map_find(const struct host_map *map, const struct port *port)
{
	static const struct adapter_place nowhere = { .numa_node = -1 };

	for_each_place(place, map)
		if (place->is_here && strcmp(place->device, adapter_name(port)) == 0)
			return place;
	return &nowhere;
}

int host_map_node(const struct port *port)
{
	char room[PATH_MAX];
	const char *path = nccl_topo_file(room);
	const struct host_map *map = *path ? get_map(path, &(struct error){ 0 }) : the_map;
	int node = map ? host_map_find(map, port)->numa_node : -1;

	/* A file can name a node that this guest does not have. */
	if (node >= 0 && sysfs_first(FORMAT("devices/system/node/node%d", node), room, sizeof room))
		return node;
	return adapter_node(port);
}
