/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reads a PCIe tree from hwloc's XML or NCCL's. hwloc's own reader is not used for the first: release 2.9
 * refuses the files of release 3, and without its libxml plug-in any file that has a comment.
 */
#include "host/pcie_readers/readers.h"

#include "util/fatal.h"
#include "util/text.h"

#include <errno.h>
#include <expat.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The newest Expat prefers a 64-bit line number, which older ones lack and no file of ours needs. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define MAX_FILE_BYTES (64 * MIB)

enum { BASE_CLASS_NETWORK = 0x02, OSDEV_2_OPENFABRICS = 3, OSDEV_3_OPENFABRICS = 1 << 5 };

/* What an element has from those around it. */
struct scope {
	struct pcie_node *node;
	int numa_node, socket;
};

struct reader {
	XML_Parser parser;
	struct pcie_tree *tree;
	bool is_nccl, is_release_3;
	unsigned depth;
	struct scope scopes[MAX_PCIE_DEPTH];
	const char *problem;
};

static const char *attribute(const char **attributes, const char *name)
{
	for (; *attributes; attributes += 2)
		if (strcmp(*attributes, name) == 0)
			return attributes[1];
	return "";
}

static unsigned hex_at(const char *text)
{
	return (unsigned)strtoul(text, NULL, 16);
}

static unsigned hex_in_brackets(const char *text)
{
	const char *bracket = strchr(text, '[');

	return bracket ? hex_at(bracket + 1) : 0;
}

static int index_at(const char *text)
{
	char *end;
	long index = strtol(text, &end, 10);

	return end == text || index < 0 || index > INT16_MAX ? -1 : (int)index;
}

static void refuse(struct reader *reader, const char *problem)
{
	reader->problem = problem;
	XML_StopParser(reader->parser, false);
}

static void add_node(struct reader *reader, struct scope *scope, struct pcie_node node)
{
	node.parent = scope->node;
	node.numa_node = scope->numa_node;
	node.socket = scope->socket;
	scope->node = pcie_tree_add(reader->tree, &node);
	if (!scope->node)
		refuse(reader, "it has more than 16384 PCI devices");
}

static void add_function(struct reader *reader, struct scope *scope, const char *address, enum pcie_kind kind,
			 unsigned vendor)
{
	struct pcie_node node = { .kind = kind, .vendor = vendor };

	if (pci_parse(node.pci, address))
		add_node(reader, scope, node);
	else
		refuse(reader, "a PCI address is missing, or is not like 0000:4f:00.0");
}

static void name_adapter(struct pcie_node *node, const char *name)
{
	if (!node || (node->kind != PCIE_OTHER && node->kind != PCIE_ADAPTER))
		return;
	node->kind = PCIE_ADAPTER;
	if (!*node->device)
		TEXT_COPY(node->device, name);
}

/* NCCL lists only what it uses, and makes one bridge of a switch and its ports. */
static void read_nccl(struct reader *reader, struct scope *scope, const char *tag, const char **attributes)
{
	if (strcmp(tag, "cpu") == 0) {
		scope->numa_node = index_at(attribute(attributes, "numaid"));
	} else if (strcmp(tag, "net") == 0) {
		name_adapter(scope->node, attribute(attributes, "name"));
	} else if (strcmp(tag, "pci") == 0) {
		unsigned class = hex_at(attribute(attributes, "class")) >> 8;
		unsigned vendor = hex_at(attribute(attributes, "vendor"));
		enum pcie_kind kind = pcie_kind_of(class, vendor, NULL);

		if (kind == PCIE_PORT)
			kind = PCIE_SWITCH;
		if (class >> 8 == BASE_CLASS_NETWORK)
			kind = PCIE_ADAPTER;
		add_function(reader, scope, attribute(attributes, "busid"), kind, vendor);
	}
}

/* hwloc aborts on a comma at the start, and leaves a word unset after one at the end. */
static int node_in_set(struct reader *reader, const char *text)
{
	hwloc_bitmap_t set = memory_or_exit(hwloc_bitmap_alloc());
	int node = -1;

	if (*text == ',' || text[strlen(text) - 1] == ',' || hwloc_bitmap_sscanf(set, text))
		refuse(reader, "a nodeset is not like 0x00000001");
	else
		node = only_member(set);
	hwloc_bitmap_free(set);
	return node;
}

/* Release 3 makes the type a set of bits. */
static bool is_rdma_device(const char **attributes, bool is_release_3)
{
	int type = index_at(attribute(attributes, "osdev_type"));

	if (is_release_3)
		return type > 0 && (type & OSDEV_3_OPENFABRICS);
	return type == OSDEV_2_OPENFABRICS;
}

static void read_hwloc(struct reader *reader, struct scope *scope, const char **attributes)
{
	const char *type = attribute(attributes, "type"), *address = attribute(attributes, "pci_busid");
	const char *nodes = attribute(attributes, "nodeset");

	if (*nodes)
		scope->numa_node = node_in_set(reader, nodes);
	if (strcmp(type, "Package") == 0 || strcmp(type, "Socket") == 0) {
		scope->socket = index_at(attribute(attributes, "os_index"));
	} else if (strcmp(type, "Bridge") == 0 && !*address) {
		const char *buses = attribute(attributes, "bridge_pci"); /* 0000:[44-54] */
		struct pcie_node node = { .kind = PCIE_HOST_BRIDGE };

		snprintf(node.pci, sizeof node.pci, "%04x:%02x", hex_at(buses), hex_in_brackets(buses));
		add_node(reader, scope, node);
	} else if (strcmp(type, "Bridge") == 0 || strcmp(type, "PCIDev") == 0) {
		const char *ids = attribute(attributes, "pci_type"); /* 0302 [10de:2330] ... */
		unsigned vendor = hex_in_brackets(ids);

		add_function(reader, scope, address, pcie_kind_of(hex_at(ids), vendor, scope->node), vendor);
	} else if (strcmp(type, "OSDev") == 0 && is_rdma_device(attributes, reader->is_release_3)) {
		name_adapter(scope->node, attribute(attributes, "name"));
	}
}

static void start_element(void *context, const char *tag, const char **attributes)
{
	struct reader *reader = context;

	if (++reader->depth >= MAX_PCIE_DEPTH) {
		refuse(reader, "its elements are nested more than 63 deep");
		return;
	}
	struct scope *scope = &reader->scopes[reader->depth];

	*scope = scope[-1];
	if (reader->depth == 1) {
		reader->is_nccl = strcmp(tag, "system") == 0;
		reader->is_release_3 = index_at(attribute(attributes, "version")) >= 3;
		if (!reader->is_nccl && strcmp(tag, "topology") != 0)
			refuse(reader, "it starts with neither hwloc's <topology> nor NCCL's <system>");
	} else if (reader->is_nccl) {
		read_nccl(reader, scope, tag, attributes);
	} else if (strcmp(tag, "object") == 0) {
		read_hwloc(reader, scope, attributes);
	}
}

static void end_element(void *context, UNUSED const char *tag)
{
	struct reader *reader = context;

	reader->depth--;
}

/* Returns what is wrong, or NULL. */
static const char *parse(struct reader *reader, FILE *file)
{
	char chunk[64 * KIB];

	for (size_t total = 0; total <= MAX_FILE_BYTES; total += sizeof chunk) {
		size_t bytes = fread(chunk, 1, sizeof chunk, file);

		if (ferror(file))
			return strerror(errno);
		if (XML_Parse(reader->parser, chunk, (int)bytes, feof(file)) != XML_STATUS_OK)
			return reader->problem ?: XML_ErrorString(XML_GetErrorCode(reader->parser));
		if (feof(file))
			return reader->tree->count ? NULL : "it has no PCI device";
	}
	return "it is larger than 64 MiB";
}

int pcie_read_xml(struct pcie_tree *tree, const char *path, struct error *err)
{
	const char *remedy = "give the file that 'lstopo FILE.xml' writes, or an NCCL topology file";
	struct reader reader = { .tree = tree, .scopes[0] = { .numa_node = -1, .socket = -1 } };
	FILE *file = fopen(path, "re");

	if (!file)
		return fail(err, "host_topology", remedy, "cannot read the PCIe tree in %s: %m", path);
	reader.parser = memory_or_exit(XML_ParserCreate(NULL));
	XML_SetUserData(reader.parser, &reader);
	XML_SetElementHandler(reader.parser, start_element, end_element);
	const char *problem = parse(&reader, file);

	if (problem)
		error_set(err, "host_topology", remedy, "cannot read the PCIe tree in %s: line %lu: %s", path,
			  (unsigned long)XML_GetCurrentLineNumber(reader.parser), problem);
	XML_ParserFree(reader.parser);
	fclose(file);
	return problem ? -1 : 0;
}
