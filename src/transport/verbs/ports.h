/* SPDX-License-Identifier: BSD-2-Clause */
/* Verbs' codes for a port's properties, in our terms. */
#pragma once

#include "host/port.h"

#include <infiniband/verbs.h>

const char *port_state_name(enum ibv_port_state state);
enum link_type link_of_gid(const struct ibv_context *context, const struct ibv_gid_entry *entry);

static inline int mtu_bytes(enum ibv_mtu mtu)
{
	return 128 << mtu;
}
