/* SPDX-License-Identifier: BSD-2-Clause */
/* libefa's two calls are declared here, so that a build on old headers, or on none, has all that a new EFA
 * can do. */
#include "transport/verbs/efa.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

enum { CAPS_READ = 1 << 0, CAPS_WRITE = 1 << 3, CAPS_UNSOLICITED = 1 << 4 };
enum { DRIVER_QP_SRD = 0, QP_UNSOLICITED = 1 << 0 };

struct efa_device_attr {
	uint64_t comp_mask;
	uint32_t max_sq_wr, max_rq_wr;
	uint16_t max_sq_sge, max_rq_sge, inline_bytes, reserved;
	uint32_t caps, max_rdma_bytes;
};

struct efa_qp_attr {
	uint64_t comp_mask;
	uint32_t driver_qp_type;
	uint16_t flags;
	uint8_t sl, reserved;
};

static struct {
	int (*query_device)(struct ibv_context *context, struct efa_device_attr *attr, uint32_t bytes);
	struct ibv_qp *(*create_qp)(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				    struct efa_qp_attr *own, uint32_t bytes);
} efadv;

/* It is the EFA's provider, so libibverbs has it in memory already. */
static void load(void)
{
	void *library = dlopen("libefa.so.1", RTLD_NOW | RTLD_LOCAL);

	if (!library)
		return;
	efadv.query_device = dlsym(library, "efadv_query_device");
	efadv.create_qp = dlsym(library, "efadv_create_qp_ex");
}

int efa_query_caps(struct ibv_context *context, struct dev_caps *caps, struct error *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const char *name = ibv_get_device_name(context->device);
	struct efa_device_attr attr = { 0 };

	pthread_once(&once, load);
	if (!efadv.query_device || !efadv.create_qp)
		return fail(err, "no_driver", "install ibverbs-providers", "cannot load libefa.so.1 for %s",
			    name);
	errno = efadv.query_device(context, &attr, sizeof attr);
	if (errno)
		return fail(err, "device", NULL, "cannot query %s as an EFA: %m", name);
	caps->missing_types = ~(1U << QP_UD | 1U << QP_SRD);
	if (!(attr.caps & CAPS_READ))
		caps->missing_ops |= 1 << OP_READ;
	if (!(attr.caps & CAPS_WRITE))
		caps->missing_ops |= 1 << OP_WRITE | 1 << OP_WRITE_IMM;
	caps->unsolicited_writes = attr.caps & CAPS_UNSOLICITED;
	caps->reliable_datagram_bytes = caps->max_message_bytes;
	caps->max_message_bytes = MAX(caps->max_message_bytes, attr.max_rdma_bytes);
	caps->signals_all = true;
	return 0;
}

struct ibv_qp *efa_create_srd(struct ibv_qp_init_attr_ex *attr, struct srd_options options)
{
	struct efa_qp_attr own = { .driver_qp_type = DRIVER_QP_SRD,
				   .flags = options.unsolicited ? QP_UNSOLICITED : 0,
				   .sl = options.sl };

	return efadv.create_qp(attr->pd->context, attr, &own, sizeof own);
}
