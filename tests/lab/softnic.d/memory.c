/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory regions: their registration, and access through their keys. */
#include "softnic.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { KEY_TAG_BITS = 8 }; /* they differ between the MRs that have held a slot, so a stale key fails */

/* Any file that can be mapped serves as a dma-buf. The MR's address is its offset in that file. */
static int map_dmabuf(struct mr *mr, int fd)
{
	struct stat status;

	if (fstat(fd, &status))
		return EBADF;
	if (mr->address + mr->bytes > (uint64_t)status.st_size)
		return EINVAL;
	void *mapping = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (mapping == MAP_FAILED)
		return EINVAL;
	mr->object.mapping = mapping;
	mr->object.mapping_bytes = status.st_size;
	mr->address += (uintptr_t)mapping;
	return 0;
}

static int check_mapped(const struct mr *mr)
{
	char byte;

	if (mr->access & IBV_ACCESS_ON_DEMAND)
		return 0;
	if (!dma_read(&mr->object, mr->address, &byte, 1) ||
	    !dma_read(&mr->object, mr->address + mr->bytes - 1, &byte, 1))
		return EFAULT;
	return 0;
}

/* @dmabuf_fd is NULL for the process's own memory. */
int mr_register(const struct context *context, const struct ib_uverbs_reg_mr *in, const int *dmabuf_fd,
		struct mr **out)
{
	bool peer_writes = in->access_flags & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);

	if (!in->length || (in->start ^ in->hca_va) % getpagesize())
		return EINVAL;
	if (peer_writes && !(in->access_flags & IBV_ACCESS_LOCAL_WRITE))
		return EINVAL;
	struct mr *mr = *out = mr_new(context);

	if (!mr)
		return ENOMEM;
	mr->address = in->start;
	mr->iova = in->hca_va;
	mr->bytes = in->length;
	mr->pd = in->pd_handle;
	mr->access = in->access_flags;
	/* No tag is 0, since to mlx5 the key 0x100 ends a scatter list. */
	mr->key = (mr - fabric->mrs) << KEY_TAG_BITS | (++fabric->serial % UINT8_MAX + 1);
	int cause = dmabuf_fd ? map_dmabuf(mr, *dmabuf_fd) : check_mapped(mr);

	if (cause)
		object_free(&mr->object);
	return cause;
}

static const struct mr *mr_of(uint32_t key)
{
	return &fabric->mrs[(key >> KEY_TAG_BITS) % MAX_MRS];
}

static bool sge_allowed(const struct qp *qp, const struct ibv_sge *sge, uint32_t access)
{
	const struct mr *mr = mr_of(sge->lkey);

	if (!sge->length)
		return true;
	if (sge->lkey == NULL_LKEY)
		return !(access & ~IBV_ACCESS_LOCAL_WRITE);
	if (!mr->object.pid || mr->key != sge->lkey || mr->pd != qp->pd || (mr->access & access) != access)
		return false;
	return sge->addr >= mr->iova && sge->length <= mr->bytes &&
	       sge->addr - mr->iova <= mr->bytes - sge->length;
}

bool mr_allows(const struct qp *qp, const struct sg_list *list, uint32_t access)
{
	for (unsigned i = 0; i < list->count; i++)
		if (!sge_allowed(qp, &list->sges[i], access))
			return false;
	return true;
}

static uint64_t sge_address(const struct ibv_sge *sge)
{
	const struct mr *mr = mr_of(sge->lkey);

	return mr->address + (sge->addr - mr->iova);
}

/* This and the next are for a list that mr_allows(). They fail if its memory or its process has gone. */
bool mr_gather(const struct qp *qp, const struct sg_list *list, uint8_t *to)
{
	for (const struct ibv_sge *sge = list->sges; sge < list->sges + list->count; to += sge++->length) {
		if (sge->lkey == NULL_LKEY)
			memset(to, 0, sge->length);
		else if (!dma_read(&qp->object, sge_address(sge), to, sge->length))
			return false;
	}
	return true;
}

/* Places the bytes from @begin up to @end of the message at @from. */
bool mr_scatter(const struct qp *qp, const struct sg_list *list, const uint8_t *from, uint64_t begin,
		uint64_t end)
{
	uint64_t offset = 0;

	for (const struct ibv_sge *sge = list->sges; sge < list->sges + list->count;
	     offset += sge++->length) {
		uint64_t first = MAX(begin, offset), stop = MIN(end, offset + sge->length);

		if (first >= stop || sge->lkey == NULL_LKEY)
			continue;
		if (!dma_write(&qp->object, sge_address(sge) + (first - offset), from + first, stop - first))
			return false;
	}
	return true;
}
