/* SPDX-License-Identifier: BSD-2-Clause */
/* Preloaded, it lets the adapter finish before each poll, so that a count of instructions has no spinning in
 * it. */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <unistd.h>

static struct verbs_context real;
static int (*real_start_poll)(struct ibv_cq_ex *, struct ibv_poll_cq_attr *);

static __attribute__((noinline)) void await_adapter(void)
{
	usleep(30000);
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wc)
{
	await_adapter();
	return real.context.ops.poll_cq(cq, most, wc);
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	await_adapter();
	return real_start_poll(cq, attr);
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	struct ibv_cq_ex *cq = real.create_cq_ex(context, attr);

	if (cq) {
		real_start_poll = cq->start_poll;
		cq->start_poll = start_poll;
	}
	return cq;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = ((__typeof__(&ibv_open_device))dlsym(RTLD_NEXT, __func__))(device);

	real = *verbs_get_ctx(context);
	verbs_get_ctx(context)->create_cq_ex = create_cq_ex;
	context->ops.poll_cq = poll_cq;
	return context;
}
