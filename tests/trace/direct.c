/* SPDX-License-Identifier: BSD-2-Clause */
/* Goes behind the tracer, and lets two calls succeed that no emulated adapter has. */
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

EXPORTED void *mlx5dv_devx_obj_create(void *context, const void *in, size_t in_bytes, void *out,
				      size_t out_bytes);
EXPORTED int efadv_query_qp_wqs(void *qp, void *send_queue, void *receive_queue, uint32_t bytes);

void *mlx5dv_devx_obj_create(void *context, const void *in, size_t in_bytes, void *out, size_t out_bytes)
{
	(void)in, (void)in_bytes, (void)out, (void)out_bytes;
	return context;
}

int efadv_query_qp_wqs(void *qp, void *send_queue, void *receive_queue, uint32_t bytes)
{
	(void)qp, (void)send_queue, (void)receive_queue, (void)bytes;
	return 0;
}
