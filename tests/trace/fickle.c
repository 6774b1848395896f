/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Goes in front of the reference device, with no symbol versions, and adds what real providers do:
 * it locks, has extended completion queues, and replaces its functions when a queue pair becomes
 * ready to send. FICKLE_STATUS fails every completion, and FICKLE_SLEEP_MS delays ibv_alloc_pd().
 */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ibv_context_ops real;
static int (*device_complete)(struct ibv_qp_ex *qp);
static struct ibv_qp *(*device_create)(struct ibv_context *context, struct ibv_qp_init_attr_ex *init);
static int status, late_posts, late_completes;

/* There is one extended queue, in front of an ordinary one. Its completions do not say whose they are. */
static struct ibv_cq_ex extended;
static struct ibv_cq *behind;
static struct ibv_wc current;

static int setting(const char *name)
{
	return (int)strtol(getenv(name) ?: "0", NULL, 10);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	pthread_mutex_lock(&lock);
	struct ibv_cq *shown = qp->send_cq;

	if (behind)
		qp->send_cq = behind;
	int rc = real.post_send(qp, wr, bad);

	qp->send_cq = shown;
	pthread_mutex_unlock(&lock);
	return rc;
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *wc)
{
	pthread_mutex_lock(&lock);
	int found = real.poll_cq(cq, room, wc);

	pthread_mutex_unlock(&lock);
	for (int i = 0; i < found; i++)
		wc[i].status = status;
	return found;
}

static int late_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	late_posts++;
	return post_send(qp, wr, bad);
}

static int late_complete(struct ibv_qp_ex *qp)
{
	late_completes++;
	return device_complete(qp);
}

/* The device has sent nothing until a request's data is named. */
static void late_abort(__attribute__((unused)) struct ibv_qp_ex *qp)
{
}

__attribute__((destructor)) static void report(void)
{
	if (late_posts || late_completes)
		printf("replacements: %d %d\n", late_posts, late_completes);
}

EXPORTED int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct ibv_qp_ex *builder = NEXT(ibv_qp_to_qp_ex)(qp);

	if (builder && attr->qp_state == IBV_QPS_RTS) {
		builder->wr_complete = late_complete;
		builder->wr_abort = late_abort;
		qp->context->ops.post_send = late_post_send;
	}
	return NEXT(ibv_modify_qp)(qp, attr, mask);
}

static int next_poll(struct ibv_cq_ex *cq)
{
	if (!poll_cq(behind, 1, &current))
		return ENOENT;
	cq->wr_id = current.wr_id;
	cq->status = current.status;
	return 0;
}

static int start_poll(struct ibv_cq_ex *cq, __attribute__((unused)) struct ibv_poll_cq_attr *attr)
{
	return next_poll(cq);
}

static void end_poll(__attribute__((unused)) struct ibv_cq_ex *cq)
{
}

static enum ibv_wc_opcode read_opcode(__attribute__((unused)) struct ibv_cq_ex *cq)
{
	return current.opcode;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *init)
{
	behind = ibv_create_cq(context, (int)init->cqe, NULL, NULL, 0);
	extended = (struct ibv_cq_ex){ .context = context,
				       .start_poll = start_poll,
				       .next_poll = next_poll,
				       .end_poll = end_poll,
				       .read_opcode = read_opcode };
	return &extended;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
{
	struct ibv_qp *qp = device_create(context, init);

	if (qp)
		device_complete = ((struct ibv_qp_ex *)qp)->wr_complete;
	return qp;
}

EXPORTED struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = NEXT(ibv_open_device)(device);

	status = setting("FICKLE_STATUS");
	real = context->ops;
	context->ops.post_send = post_send;
	context->ops.poll_cq = poll_cq;
	struct verbs_context *newer = verbs_get_ctx(context);

	if (newer) {
		device_create = newer->create_qp_ex;
		newer->create_qp_ex = device_create ? create_qp_ex : NULL;
		newer->create_cq_ex = create_cq_ex;
	}
	return context;
}

EXPORTED struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	if (setting("FICKLE_SLEEP_MS")) {
		fputs("sleeping\n", stderr);
		usleep(setting("FICKLE_SLEEP_MS") * 1000);
	}
	return NEXT(ibv_alloc_pd)(context);
}
