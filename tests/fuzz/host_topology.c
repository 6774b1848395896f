/* SPDX-License-Identifier: BSD-2-Clause */
/* The input is a file for --host-topology. */
#include "fuzz.h"
#include "host/pcie_readers/readers.h"
#include "util/text.h"

#include <sys/mman.h>
#include <unistd.h>

static void require_sound(const struct pcie_tree *tree)
{
	const struct pcie_node *last = &tree->nodes[tree->count - 1];

	for_each_pcie_node(node, tree) {
		REQUIRE(!node->parent || node->parent < node);
		REQUIRE(is_plain(node->pci, "") && is_plain(node->device, ""));
		REQUIRE(pcie_distance(node, last) == pcie_distance(last, node));
		REQUIRE(pcie_cost(node, last) / MAX_PCIE_DEPTH == pcie_distance(node, last));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct pcie_tree tree;
	struct error err = { 0 };
	int fd = memfd_create("input", MFD_CLOEXEC);

	REQUIRE(fd >= 0 && write(fd, data, size) == (ssize_t)size);
	tree.count = 0;
	require_explained(pcie_read_xml(&tree, FORMAT("/proc/self/fd/%d", fd), &err), &err);
	if (!error_held(&err))
		require_sound(&tree);
	close(fd);
	return 0;
}
