/* SPDX-License-Identifier: BSD-2-Clause */
/* What each type of QP can do. Other code asks this table, and never compares types. */
#pragma once

#include "config/op.h"

enum qp_type { QP_RC, QP_UC, QP_UD, QP_XRC, QP_SRD };

struct qp_type_info {
	const char *label; /* as messages write it */
	bool reliable;	   /* the far adapter acknowledges, and what is lost is sent again */
	bool ordered;	   /* messages arrive in the order in which they were posted */
	bool datagram;	   /* each request needs an address handle, and a send fits one packet */
	bool one_way;	   /* one QP sends and another receives, into the SRQ that each request names */
	bool needs_efa;
	bool cm_connects;      /* rdma_cm can connect it */
	uint32_t header_bytes; /* before each message that is received */
	unsigned ops;	       /* a bit for each enum op that it carries */
};

extern const struct qp_type_info qp_types[];
extern const char *const qp_type_names[]; /* as --qp-type takes them */

static inline bool qp_type_carries(enum qp_type type, enum op op)
{
	return qp_types[type].ops >> op & 1;
}
