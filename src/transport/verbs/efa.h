/* SPDX-License-Identifier: BSD-2-Clause */
/* What only libefa can do with an EFA. It is loaded when one is opened. */
#pragma once

#include "config/dev_caps.h"

#include <infiniband/verbs.h>

struct srd_options {
	uint8_t sl;
	bool unsolicited;
};

/* Corrects @caps, which hold what plain verbs tell. */
int efa_query_caps(struct ibv_context *context, struct dev_caps *caps, struct error *err);

/* For a device that efa_query_caps() has taken. Returns NULL, with errno, on failure. */
struct ibv_qp *efa_create_srd(struct ibv_qp_init_attr_ex *attr, struct srd_options options);
