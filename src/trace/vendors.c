/* SPDX-License-Identifier: BSD-2-Clause */
/* Providers' own functions: those that make queues or register memory, and those that hide a data path. */
#include "trace/objects.h"
#include "trace/wrap.h"

/* Declared here, as not every system has these providers' headers. */
struct ibv_cq_ex *mlx5dv_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *init, void *own);
struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *init, void *own);
struct ibv_mr *mlx5dv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t bytes, uint64_t iova, int fd,
				    int access, int own_access);
int mlx5dv_init_obj(void *objects, uint64_t types);
void *mlx5dv_devx_obj_create(struct ibv_context *context, const void *in, size_t in_bytes, void *out,
			     size_t out_bytes);
struct ibv_cq_ex *efadv_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *init, void *own,
				  uint32_t own_bytes);
struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init, void *own,
				  uint32_t own_bytes);
int efadv_query_qp_wqs(struct ibv_qp *qp, void *send_queue, void *receive_queue, uint32_t bytes);

enum { MLX5DV_OBJ_QP = 1, MLX5DV_OBJ_CQ = 2, MLX5_CMD_OP_CREATE_QP = 0x500 };

static void note_bypass(enum bypass way, bool taken)
{
	if (taken && tracer_start())
		__atomic_store_n(&tracer.tables->bypassed[way], 1, __ATOMIC_RELAXED);
}

static void note_objects(uint64_t types)
{
	note_bypass(BYPASS_MLX5_QP, types & MLX5DV_OBJ_QP);
	note_bypass(BYPASS_MLX5_CQ, types & MLX5DV_OBJ_CQ);
}

/* A command starts with its opcode, high byte first. */
static bool creates_qp(const uint8_t *command)
{
	return (command[0] << 8 | command[1]) == MLX5_CMD_OP_CREATE_QP;
}

/* clang-format off */
#define LIBRARY "libmlx5.so.1"
TRACED_THEN("MLX5_1.1", POINTER, struct ibv_cq_ex *, mlx5dv_create_cq, cq_track(rc), struct ibv_context *,
	struct ibv_cq_init_attr_ex *, void *)
TRACED_THEN("MLX5_1.3", POINTER, struct ibv_qp *, mlx5dv_create_qp, qp_track_ex(rc, b),
	struct ibv_context *, struct ibv_qp_init_attr_ex *, void *)
TRACED_THEN("MLX5_1.2", STATUS, int, mlx5dv_init_obj, note_objects(b),
	void *, uint64_t)
TRACED_THEN("MLX5_1.7", POINTER, void *, mlx5dv_devx_obj_create, note_bypass(BYPASS_DEVX, creates_qp(b)),
	struct ibv_context *, const void *, size_t, void *, size_t)
EXPORT("MLX5_1.25", mlx5dv_reg_dmabuf_mr, false);
TIMED_FUNCTION(wrap_mlx5dv_reg_dmabuf_mr, POINTER, struct ibv_mr *, mlx5dv_reg_dmabuf_mr,
	(struct ibv_pd *pd, uint64_t offset, size_t bytes, uint64_t iova, int fd, int access, int own_access),
	(pd, offset, bytes, iova, fd, access, own_access))
#undef LIBRARY
#define LIBRARY "libefa.so.1"
TRACED_THEN("EFA_1.2", POINTER, struct ibv_cq_ex *, efadv_create_cq, cq_track(rc), struct ibv_context *,
	struct ibv_cq_init_attr_ex *, void *, uint32_t)
TRACED_THEN("EFA_1.1", POINTER, struct ibv_qp *, efadv_create_qp_ex, qp_track_ex(rc, b),
	struct ibv_context *, struct ibv_qp_init_attr_ex *, void *, uint32_t)
TRACED_THEN("EFA_1.4", STATUS, int, efadv_query_qp_wqs, note_bypass(BYPASS_EFA_QUEUES, true), struct ibv_qp *,
	void *, void *, uint32_t)
/* clang-format on */
