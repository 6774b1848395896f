/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of QP types. A new type needs a name and a row here, and its verbs type in verbs/qp.c. */
#include "config/qp_types.h"

enum {
	SENDS = 1 << OP_SEND | 1 << OP_SEND_IMM,
	WRITES = 1 << OP_WRITE | 1 << OP_WRITE_IMM,
	FETCHES = 1 << OP_READ | 1 << OP_FETCH_ADD | 1 << OP_CMP_SWAP,
	GRH_BYTES = 40,
};

const char *const qp_type_names[] = {
	[QP_RC] = "rc", [QP_UC] = "uc", [QP_UD] = "ud", [QP_XRC] = "xrc", [QP_SRD] = "srd", NULL
};

const struct qp_type_info qp_types[] = {
	[QP_RC] = { "RC", .reliable = true, .ordered = true, .cm_connects = true,
		    .ops = SENDS | WRITES | FETCHES },
	[QP_UC] = { "UC", .ordered = true, .ops = SENDS | WRITES },
	[QP_UD] = { "UD", .datagram = true, .cm_connects = true, .header_bytes = GRH_BYTES, .ops = SENDS },
	[QP_XRC] = { "XRC", .reliable = true, .ordered = true, .one_way = true,
		     .ops = SENDS | WRITES | FETCHES },
	[QP_SRD] = { "SRD", .reliable = true, .datagram = true, .needs_efa = true,
		     .ops = SENDS | WRITES | 1 << OP_READ },
};
