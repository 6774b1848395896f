/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory on an AMD GPU, through HIP, which is loaded when first needed. */
#include "memory/hip.h"
#include "memory/ops.h"
#include "util/text.h"

#include <dlfcn.h>
#include <unistd.h>

#define DECLARE(name, result, ...) result (*name)(__VA_ARGS__);
static struct {
	HIP_CALLS(DECLARE)
	unsigned (*export_dmabuf)(const void *pointer, size_t bytes, int *fd, uint64_t *offset);
} hip;

static int check(unsigned status, const char *what, struct error *err)
{
	if (!status)
		return 0;
	return fail(err, "gpu", "check the GPU with rocm-smi, and access to /dev/kfd",
		    "ROCm cannot %s: %s (%u)", what, hip.hipGetErrorString(status), status);
}

static void *find_symbol(void *library, const char *name, struct error *err)
{
	void *symbol = dlsym(library, name);

	if (!symbol)
		error_set(err, "gpu", "install ROCm 5 or later", "HIP has no %s", name);
	return symbol;
}

static int load(struct error *err)
{
	/* Each release of ROCm has its own name. ld.so may not search where AMD installs. */
	static const char *const names[] = { "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
					     "libamdhip64.so", "/opt/rocm/lib/libamdhip64.so" };
	void *library = NULL;

	for (size_t i = 0; !library && i < ARRAY_SIZE(names); i++)
		library = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
	if (!library)
		return fail(err, "gpu", "install ROCm, or put its lib folder on LD_LIBRARY_PATH",
			    "cannot load ROCm: %s", dlerror());
#define FIND(name, ...) hip.name = find_symbol(library, #name, err);
	HIP_CALLS(FIND)
	/* From ROCm 5.6, in the runtime beneath HIP. */
	hip.export_dmabuf = dlsym(library, "hsa_amd_portable_export_dmabuf");
	return error_held(err) ? -1 : check(hip.hipInit(0), "start", err);
}

static int rocm_find(const char *pci, struct error *err)
{
	int device = -1;

	if (hip.hipDeviceGetByPCIBusId(&device, pci))
		return fail(
			err, "gpu",
			"unset ROCR_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES, or name a GPU that they show",
			"ROCm shows no GPU at %.40s", pci);
	return device;
}

static int rocm_locate(int index, char *pci, int room, struct error *err)
{
	return check(hip.hipDeviceGetPCIBusId(pci, room, index), FORMAT("open GPU %d", index), err);
}

/* Zeroed and aligned for an adapter, with a dma-buf descriptor if the driver gives one. */
static int rocm_open(struct buffer *buffer, const struct buffer_request *request, struct error *err)
{
	struct gpu_memory *own = &buffer->gpu;
	uint64_t bytes = roundup(request->bytes, GPU_PAGE_BYTES);
	void *allocation;

	if (check(hip.hipSetDevice(own->index), FORMAT("open GPU %d", own->index), err) ||
	    check(hip.hipMalloc(&allocation, bytes + GPU_PAGE_BYTES), "allocate the buffer", err))
		return -1;
	own->allocation = (uintptr_t)allocation;
	buffer->base = (uint8_t *)(uintptr_t)roundup(own->allocation, GPU_PAGE_BYTES);
	buffer->bytes = bytes;
	if (!hip.export_dmabuf ||
	    hip.export_dmabuf(buffer->base, bytes, &own->dmabuf_fd, &own->dmabuf_offset))
		own->dmabuf_fd = -1;
	if (check(hip.hipMemset(buffer->base, 0, bytes), "prepare the buffer", err))
		return -1;
	return check(hip.hipDeviceSynchronize(), "prepare the buffer", err);
}

static void rocm_close(struct buffer *buffer)
{
	if (!buffer->base)
		return;
	if (buffer->gpu.dmabuf_fd >= 0)
		close(buffer->gpu.dmabuf_fd);
	hip.hipSetDevice(buffer->gpu.index);
	hip.hipFree((void *)buffer->gpu.allocation);
}

static int rocm_copy(const struct buffer *buffer, void *to, const void *from, size_t bytes, bool to_gpu,
		     struct error *err)
{
	if (check(hip.hipSetDevice(buffer->gpu.index), "copy", err) ||
	    check(hip.hipMemcpy(to, from, bytes, to_gpu ? HIP_HOST_TO_DEVICE : HIP_DEVICE_TO_HOST), "copy",
		  err))
		return -1;
	return check(hip.hipDeviceSynchronize(), "copy", err);
}

static const struct gpu_ops rocm_gpu = {
	.pci_vendor = PCI_VENDOR_AMD,
	.registration_remedy = "for dma-buf, use ROCm 5.6 or later and a kernel with CONFIG_PCI_P2PDMA and "
			       "CONFIG_DMABUF_MOVE_NOTIFY; or use an adapter's driver that has peer memory",
	.load = load,
	.find = rocm_find,
	.locate = rocm_locate,
	.copy = rocm_copy,
};

const struct memory_ops rocm_memory = { .open = rocm_open, .close = rocm_close, .gpu = &rocm_gpu };
