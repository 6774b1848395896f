/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Providers' own ways to make an extended completion queue. Nothing would later show such a queue to
 * be extended, whereas their contexts and queue pairs pass through ordinary verbs before they are used.
 */
#include "trace/objects.h"
#include "trace/wrap.h"

/* Declared here, as not every system has these providers' headers. */
struct ibv_cq_ex *mlx5dv_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *init, void *own);
struct ibv_cq_ex *efadv_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *init, void *own,
				  uint32_t own_bytes);

/* clang-format off */
#define LIBRARY "libmlx5.so.1"
TRACED_THEN("MLX5_1.1", POINTER, struct ibv_cq_ex *, mlx5dv_create_cq, cq_track(rc), struct ibv_context *,
	struct ibv_cq_init_attr_ex *, void *)
#undef LIBRARY
#define LIBRARY "libefa.so.1"
TRACED_THEN("EFA_1.2", POINTER, struct ibv_cq_ex *, efadv_create_cq, cq_track(rc), struct ibv_context *,
	struct ibv_cq_init_attr_ex *, void *, uint32_t)
/* clang-format on */
