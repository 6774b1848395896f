/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory on an NVIDIA GPU. The driver's few calls are declared here, so the build needs no CUDA. */
#include "memory/ops.h"
#include "util/text.h"

#include <dlfcn.h>
#include <unistd.h>

enum { SYNC_MEMOPS = 6, DMA_BUF_HANDLE = 1, PCIE_MAPPING = 1, ATTACH_GLOBAL = 1 };

static struct driver {
	int (*init)(unsigned flags);
	int (*error_string)(int status, const char **text);
	int (*device_get)(int *device, int ordinal);
	int (*device_by_bus)(int *device, const char *bus_id);
	int (*bus_of_device)(char *bus_id, int room, int device);
	int (*context_retain)(void **context, int device);
	int (*context_set)(void *context);
	int (*synchronize)(void);
	int (*allocate)(uintptr_t *pointer, size_t bytes);
	int (*allocate_managed)(uintptr_t *pointer, size_t bytes, unsigned flags);
	int (*release)(uintptr_t pointer);
	int (*set)(uintptr_t pointer, unsigned char value, size_t bytes);
	int (*copy_in)(uintptr_t to, const void *from, size_t bytes);
	int (*copy_out)(void *to, uintptr_t from, size_t bytes);
	int (*set_attribute)(const void *value, int attribute, uintptr_t pointer);
	int (*export)(void *handle, uintptr_t pointer, size_t bytes, int type, unsigned long long flags);
} cu;

static int check(int status, const char *what, struct error *err)
{
	const char *text = NULL;

	if (!status)
		return 0;
	cu.error_string(status, &text);
	return fail(err, "gpu", "check the GPU and its driver with nvidia-smi", "CUDA cannot %s: %s (%d)",
		    what, text ?: "unknown error", status);
}

static void *find(void *library, const char *name, struct error *err)
{
	void *symbol = dlsym(library, name);

	if (!symbol)
		error_set(err, "gpu", "install a newer NVIDIA driver", "the CUDA driver has no %s", name);
	return symbol;
}

static int load(struct error *err)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);

	if (!library)
		return fail(err, "gpu", "install the NVIDIA driver", "cannot load the CUDA driver: %s",
			    dlerror());
	cu = (struct driver){
		.init = find(library, "cuInit", err),
		.error_string = find(library, "cuGetErrorString", err),
		.device_get = find(library, "cuDeviceGet", err),
		.device_by_bus = find(library, "cuDeviceGetByPCIBusId", err),
		.bus_of_device = find(library, "cuDeviceGetPCIBusId", err),
		.context_retain = find(library, "cuDevicePrimaryCtxRetain", err),
		.context_set = find(library, "cuCtxSetCurrent", err),
		.synchronize = find(library, "cuCtxSynchronize", err),
		.allocate = find(library, "cuMemAlloc_v2", err),
		.allocate_managed = find(library, "cuMemAllocManaged", err),
		.release = find(library, "cuMemFree_v2", err),
		.set = find(library, "cuMemsetD8_v2", err),
		.copy_in = find(library, "cuMemcpyHtoD_v2", err),
		.copy_out = find(library, "cuMemcpyDtoH_v2", err),
		.set_attribute = find(library, "cuPointerSetAttribute", err),
		.export = dlsym(library, "cuMemGetHandleForAddressRange"), /* from CUDA 11.7 */
	};
	return error_held(err) ? -1 : check(cu.init(0), "start", err);
}

static int cuda_find(const char *pci, struct error *err)
{
	int device = -1;

	if (cu.device_by_bus(&device, pci))
		return fail(err, "gpu", "unset CUDA_VISIBLE_DEVICES, or name a GPU that it shows",
			    "CUDA shows no GPU at %.40s", pci);
	return device;
}

static int cuda_locate(int index, char *pci, int room, struct error *err)
{
	const char *what = FORMAT("open GPU %d", index);
	int device;

	if (check(cu.device_get(&device, index), what, err))
		return -1;
	return check(cu.bus_of_device(pci, room, device), what, err);
}

/* The primary context is kept until exit, since making it again for each row would take a second. */
static int open_gpu(struct gpu_memory *own, struct error *err)
{
	const char *what = FORMAT("open GPU %d", own->index);
	int device;

	if (check(cu.device_get(&device, own->index), what, err) ||
	    check(cu.context_retain(&own->context, device), what, err))
		return -1;
	return check(cu.context_set(own->context), what, err);
}

/* Zeroed and aligned for an adapter, with a dma-buf descriptor if the driver gives one. */
static int cuda_open(struct buffer *buffer, const struct buffer_request *request, struct error *err)
{
	struct gpu_memory *own = &buffer->gpu;
	uint64_t bytes = roundup(request->bytes, GPU_PAGE_BYTES);

	if (open_gpu(own, err))
		return -1;
	int status = request->managed
			     ? cu.allocate_managed(&own->allocation, bytes + GPU_PAGE_BYTES, ATTACH_GLOBAL)
			     : cu.allocate(&own->allocation, bytes + GPU_PAGE_BYTES);

	if (check(status, "allocate the buffer", err))
		return -1;
	uintptr_t base = roundup(own->allocation, GPU_PAGE_BYTES);

	buffer->base = (uint8_t *)base;
	buffer->bytes = bytes;
	if (request->managed || !cu.export ||
	    cu.export(&own->dmabuf_fd, base, bytes, DMA_BUF_HANDLE, request->pcie_mapping ? PCIE_MAPPING : 0))
		own->dmabuf_fd = -1;
	if (request->pcie_mapping && own->dmabuf_fd < 0)
		return fail(err, "gpu", "that needs CUDA 12.8 and a GPU with a second path to the adapter",
			    "CUDA gives no dma-buf that is mapped through PCIe");
	if (check(cu.set_attribute(&(unsigned){ 1 }, SYNC_MEMOPS, base), "prepare the buffer", err) ||
	    check(cu.set(base, 0, bytes), "prepare the buffer", err))
		return -1;
	return check(cu.synchronize(), "prepare the buffer", err);
}

static void cuda_close(struct buffer *buffer)
{
	if (!buffer->base)
		return;
	if (buffer->gpu.dmabuf_fd >= 0)
		close(buffer->gpu.dmabuf_fd);
	cu.context_set(buffer->gpu.context);
	cu.release(buffer->gpu.allocation);
}

static int cuda_copy(const struct buffer *buffer, void *to, const void *from, size_t bytes, bool to_gpu,
		     struct error *err)
{
	if (check(cu.context_set(buffer->gpu.context), "copy", err) ||
	    check(to_gpu ? cu.copy_in((uintptr_t)to, from, bytes) : cu.copy_out(to, (uintptr_t)from, bytes),
		  "copy", err))
		return -1;
	return check(cu.synchronize(), "copy", err);
}

static const struct gpu_ops cuda_gpu = {
	.pci_vendor = PCI_VENDOR_NVIDIA,
	.registration_remedy = "load the nvidia-peermem module; or, for dma-buf, use NVIDIA's open kernel "
			       "driver and Linux 5.12 or later",
	.load = load,
	.find = cuda_find,
	.locate = cuda_locate,
	.copy = cuda_copy,
};

const struct memory_ops cuda_memory = { .open = cuda_open, .close = cuda_close, .gpu = &cuda_gpu };
