/* SPDX-License-Identifier: BSD-2-Clause */
/* An open verbs device. */
#pragma once

#include "transport/transport.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>

enum { VENDOR_BROADCOM = 0x14e4 };

struct verbs_device {
	struct ibv_context *context;
	struct ibv_context **cm_contexts; /* rdma_cm's, which ours is one of if it is used */
	struct ibv_pd *pd;
	struct ibv_device_attr attr;
	uint16_t pkey_index; /* of --pkey */
	uint32_t mtu;	     /* of the path */
};

static inline bool uses_cm(const struct device *device)
{
	return device->settings->cm || device->port.link == LINK_IWARP;
}

/* Why a call failed. Providers return an errno value, its negative, or -1 with errno set. */
static inline int verbs_errno(int status)
{
	return status == -1 ? errno : abs(status);
}

/* rdma_cm makes QPs only on the contexts that it opened itself. This takes the one for @port. */
int verbs_open_cm_context(struct verbs_device *own, const struct port *port, const char *code,
			  const char *remedy, struct error *err);
void verbs_close_context(struct verbs_device *own);

int verbs_open_device(struct device *device, struct error *err);
void verbs_describe_device(const struct device *device, struct device_facts *facts);
int verbs_check_device(struct device *device, struct error *err);
void verbs_explain(struct device *device, char *text, size_t room);
void verbs_close_device(struct device *device);
