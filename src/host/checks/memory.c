/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks that memory can be registered: the host's, and its GPUs'. */
#include "host/checks/checks.h"

#include "host/sysfs.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#define ENOUGH_LOCKED_BYTES GIB

/* CAP_IPC_LOCK lifts the limit, but not inside a user namespace, so ask the kernel. No page is touched. */
static bool may_lock(size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);

	return memory != MAP_FAILED && munmap(memory, bytes) == 0;
}

void check_memlock(struct error *outcome)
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

static bool is_loaded(const char *module)
{
	char state[16];

	return sysfs_text(state, sizeof state, "module/%s/initstate", module);
}

static void check_nvidia(struct error *outcome)
{
	const char *module = is_loaded("nvidia_peermem") ? "nvidia_peermem" : "nv_peer_mem";
	struct utsname kernel;
	char taint[32];

	uname(&kernel);
	/* Only NVIDIA's open modules export a dma-buf. The others taint the kernel as proprietary. */
	sysfs_text(taint, sizeof taint, "module/nvidia/taint");
	if (!is_loaded("nvidia"))
		check_cannot(outcome, "run 'modprobe nvidia'",
			     "there is an NVIDIA GPU, but its driver is not loaded");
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

/* amdgpu is its own peer-memory client where the RDMA stack takes one, and otherwise exports a dma-buf. */
static void check_amd(struct error *outcome)
{
	char client[16], peer_to_peer[8];
	struct utsname kernel;

	uname(&kernel);
	/* The parameter exists only in a driver that was built with CONFIG_HSA_AMD_P2P. */
	sysfs_text(peer_to_peer, sizeof peer_to_peer, "module/amdgpu/parameters/pcie_p2p");
	if (!is_loaded("amdgpu"))
		check_cannot(outcome, "run 'modprobe amdgpu'",
			     "there is an AMD GPU, but its driver is not loaded");
	else if (sysfs_first("kernel/{mm/,}memory_peers/amdkfd", client, sizeof client))
		check_pass(outcome, "GPU memory can be registered through amdgpu's peer-memory client");
	else if (strverscmp(kernel.release, "5.12") < 0)
		error_set(outcome, "gpu",
			  "install an RDMA stack with peer memory, or move to Linux 5.12 or later",
			  "GPU memory cannot be registered: amdgpu is no peer-memory client, and Linux %s is "
			  "too old for dma-buf",
			  kernel.release);
	else if (*peer_to_peer)
		check_pass(outcome, "the kernel and amdgpu can register GPU memory as a dma-buf");
	else
		check_cannot(
			outcome, "run 'rdmameter bw --memory rocm'",
			"amdgpu is no peer-memory client, and does not show that it has PCIe peer-to-peer");
}

void check_gpu_memory(unsigned vendor, struct error *outcome)
{
	if (vendor == PCI_VENDOR_NVIDIA)
		check_nvidia(outcome);
	else
		check_amd(outcome);
}
