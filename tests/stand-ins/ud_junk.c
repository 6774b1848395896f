/* SPDX-License-Identifier: BSD-2-Clause */
/* ud-junk LID QPN QKEY: sends datagrams of every length up to the MTU from the first InfiniBand port. */
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <unistd.h>

static uint8_t junk[4096];

static struct ibv_qp *open_qp(struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1 }, .qp_type = IBV_QPT_UD
	};
	const int masks[] = { IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN };
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	for (int i = 0; qp && i < 3; i++)
		if (ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_INIT + i, .port_num = 1 },
				  IBV_QP_STATE | masks[i]))
			abort();
	return qp;
}

int main(int argc, char **argv)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = argc == 4 && devices && *devices ? ibv_open_device(*devices) : NULL;

	if (!context)
		return 2;
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 2, NULL, NULL, 0);
	struct ibv_qp *qp = open_qp(pd, cq);
	struct ibv_mr *mr = ibv_reg_mr(pd, junk, sizeof junk, 0);
	struct ibv_ah *ah =
		ibv_create_ah(pd, &(struct ibv_ah_attr){ .dlid = strtoul(argv[1], NULL, 0), .port_num = 1 });
	struct ibv_wc wc = { 0 };

	if (!qp || !mr || !ah)
		return 1;
	for (size_t i = 0; i < sizeof junk; i++)
		junk[i] = (uint8_t)(i * 167);
	for (uint32_t bytes = sizeof junk; bytes && !wc.status; bytes -= bytes > 128 ? 64 : 1) {
		struct ibv_send_wr *bad, request = {
			.sg_list = &(struct ibv_sge){ (uintptr_t)junk, bytes, mr->lkey },
			.num_sge = 1,
			.opcode = IBV_WR_SEND,
			.send_flags = IBV_SEND_SIGNALED,
			.wr.ud = { ah, strtoul(argv[2], NULL, 0), strtoul(argv[3], NULL, 0) },
		};

		if (ibv_post_send(qp, &request, &bad))
			return 1;
		while (ibv_poll_cq(cq, 1, &wc) == 0)
			usleep(100);
	}
	_exit(wc.status != IBV_WC_SUCCESS); /* the kernel frees it all */
}
