/* SPDX-License-Identifier: BSD-2-Clause */
/* The methods that have no command to write. libibverbs falls back on commands.c for the rest. */
#include "softnic.h"

#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <string.h>

static struct ib_uverbs_attr *find(struct ib_uverbs_ioctl_hdr *header, uint16_t id)
{
	for (unsigned i = 0; i < header->num_attrs; i++)
		if (header->attrs[i].attr_id == id)
			return &header->attrs[i];
	die("method %u has no attribute %u", header->method_id, id);
}

/* A small input is held in the attribute itself. */
static uint64_t input(struct ib_uverbs_ioctl_hdr *header, uint16_t id)
{
	const struct ib_uverbs_attr *attr = find(header, id);
	uint32_t word;

	memcpy(&word, &attr->data, sizeof word);
	return attr->len == sizeof word ? word : attr->data;
}

static int output(struct ib_uverbs_ioctl_hdr *header, uint16_t id, const void *value, size_t bytes)
{
	struct ib_uverbs_attr *attr = find(header, id);

	if (bytes > attr->len)
		return EINVAL;
	memcpy(POINTER(attr->data), value, bytes);
	attr->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
	return 0;
}

static int query_gid_table(const struct port *port, struct ib_uverbs_ioctl_hdr *header)
{
	uint64_t count = port->gid_count;

	output(header, UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, &count, sizeof count);
	return output(header, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, port->gids,
		      count * sizeof *port->gids);
}

static int query_gid_entry(const struct port *port, struct ib_uverbs_ioctl_hdr *header)
{
	uint64_t index = input(header, UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX);

	if (input(header, UVERBS_ATTR_QUERY_GID_ENTRY_PORT) != 1 || index >= port->gid_count)
		return EINVAL;
	return output(header, UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, &port->gids[index], sizeof *port->gids);
}

static int reg_dmabuf_mr(const struct context *context, struct ib_uverbs_ioctl_hdr *header)
{
	struct ib_uverbs_reg_mr in = {
		.start = input(header, UVERBS_ATTR_REG_DMABUF_MR_OFFSET),
		.length = input(header, UVERBS_ATTR_REG_DMABUF_MR_LENGTH),
		.hca_va = input(header, UVERBS_ATTR_REG_DMABUF_MR_IOVA),
		.pd_handle = input(header, UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE),
		.access_flags = input(header, UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS),
	};
	int fd = input(header, UVERBS_ATTR_REG_DMABUF_MR_FD);
	struct mr *mr;
	int cause = mr_register(context, &in, &fd, &mr);

	if (cause)
		return cause;
	find(header, UVERBS_ATTR_REG_DMABUF_MR_HANDLE)->data = mr - fabric->mrs;
	output(header, UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, &mr->key, sizeof mr->key);
	return output(header, UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, &mr->key, sizeof mr->key);
}

int ioctl_run(struct context *context, struct ib_uverbs_ioctl_hdr *header)
{
	if (header->object_id == UVERBS_OBJECT_DEVICE && header->method_id == UVERBS_METHOD_QUERY_GID_TABLE)
		return query_gid_table(context->port, header);
	if (header->object_id == UVERBS_OBJECT_DEVICE && header->method_id == UVERBS_METHOD_QUERY_GID_ENTRY)
		return query_gid_entry(context->port, header);
	if (header->object_id == UVERBS_OBJECT_MR && header->method_id == UVERBS_METHOD_REG_DMABUF_MR)
		return reg_dmabuf_mr(context, header);
	return EPROTONOSUPPORT;
}
