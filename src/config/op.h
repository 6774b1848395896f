/* SPDX-License-Identifier: BSD-2-Clause */
/* The RDMA operations, and what sets them apart. */
#pragma once

#include "util/base.h"

enum op { OP_SEND, OP_SEND_IMM, OP_WRITE, OP_WRITE_IMM, OP_READ, OP_FETCH_ADD, OP_CMP_SWAP, OP_COUNT };

static inline bool op_is_atomic(enum op op)
{
	return op == OP_FETCH_ADD || op == OP_CMP_SWAP;
}

/* Whether the answer comes from the far adapter, so that the completion itself is the round trip. */
static inline bool op_fetches(enum op op)
{
	return op == OP_READ || op_is_atomic(op);
}

static inline bool op_is_send(enum op op)
{
	return op == OP_SEND || op == OP_SEND_IMM;
}

static inline bool op_has_immediate(enum op op)
{
	return op == OP_SEND_IMM || op == OP_WRITE_IMM;
}

static inline bool op_takes_receive(enum op op)
{
	return op == OP_SEND || op_has_immediate(op);
}
