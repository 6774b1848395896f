/* SPDX-License-Identifier: BSD-2-Clause */
/* The adapter's thread: it watches this process's doorbells, retries, flushes and completes. */
#include "softnic.h"

#include <signal.h>
#include <unistd.h>

enum {
	REQUESTS_PER_TURN = 64,
	MIN_SLEEP_US = 20,
	MAX_SLEEP_US = 1000,
	ACK_TIMEOUT_UNIT_NS = 4096,
	RNR_WAIT_NS = 1000000, /* whatever min_rnr_timer says */
};

void nic_complete(struct qp *qp, const struct completion *completion)
{
	const struct driver *driver = driver_of(&qp->object);
	struct cq *cq = &fabric->cqs[completion->is_receive ? qp->rq.cq : qp->sq.cq];

	if (completion->status && completion->status != IBV_WC_WR_FLUSH_ERR)
		note("QP %#x: %s", qp_number(qp), ibv_wc_status_str(completion->status));
	/* An SRD QP serves many peers, and outlives an error. */
	if (completion->status && qp->type != IBV_QPT_DRIVER)
		qp->state = IBV_QPS_ERR;
	if (completion->is_receive)
		qp->rq.done++;
	if (!cq->overrun && driver->unpolled && driver->unpolled(cq) >= cq->size) {
		cq->overrun = true;
		event_raise(&cq->object, IBV_EVENT_CQ_ERR);
	}
	if (cq->overrun)
		return;
	if (port_of(&qp->object)->limits.exact)
		exact_record(cq, qp, completion->is_receive);
	driver->write_cqe(cq, qp, completion);
	cq->produced++;
}

static bool will_retry(struct qp *qp, enum ibv_wc_status status)
{
	const struct ib_uverbs_modify_qp *attr = &qp->attr;

	if (status != IBV_WC_RETRY_EXC_ERR && status != IBV_WC_RNR_RETRY_EXC_ERR)
		return false;
	if (status != qp->retrying_for) {
		qp->retrying_for = status;
		qp->retrying_since_ns = now_ns();
	}
	uint64_t waited_ns = now_ns() - qp->retrying_since_ns;

	if (status == IBV_WC_RNR_RETRY_EXC_ERR)
		return attr->rnr_retry == RNR_RETRY_FOREVER ||
		       waited_ns < (uint64_t)attr->rnr_retry * RNR_WAIT_NS;
	return !attr->timeout ||
	       waited_ns < ((uint64_t)ACK_TIMEOUT_UNIT_NS << attr->timeout) * (attr->retry_cnt + 1);
}

/* Returns false if the request is to be tried again. */
static bool serve_request(struct qp *qp)
{
	const struct limits *limits = &port_of(&qp->object)->limits;
	enum ibv_wc_status status;
	struct request request;

	driver_of(&qp->object)->read_request(qp, qp->sq.next, &request);
	if (qp->state == IBV_QPS_ERR) {
		status = IBV_WC_WR_FLUSH_ERR;
	} else if (qp->sq.done + 1 == limits->fail_at) {
		status = limits->fail_status;
	} else {
		status = transfer(qp, &request);
		if (will_retry(qp, status))
			return false;
	}
	qp->retrying_for = IBV_WC_SUCCESS;
	qp->sq.next += request.wqe_count;
	qp->sq.done++;
	if (status || request.is_signalled)
		nic_complete(qp, &(struct completion){ .status = status,
						       .id = request.id,
						       .request = &request,
						       .bytes = request.local.bytes });
	return true;
}

/* Those of an SRQ stay for its other QPs. */
static void flush_receives(struct qp *qp)
{
	struct receive receive;

	while (!qp->srq && driver_of(&qp->object)->take_receive(qp, &receive))
		nic_complete(qp, &(struct completion){ .status = IBV_WC_WR_FLUSH_ERR,
						       .is_receive = true,
						       .id = receive.id });
}

/* Returns whether it did any work. */
bool nic_serve(struct qp *qp)
{
	unsigned served = 0;

	/* The provider clears the doorbells only after a reset. */
	if (qp->state == IBV_QPS_RESET)
		return false;
	uint16_t posted = driver_of(&qp->object)->read_doorbell(&qp->object, qp->sq.doorbell);

	if (port_of(&qp->object)->limits.exact)
		exact_check(qp);
	while (qp->sq.next != posted && served < REQUESTS_PER_TURN && serve_request(qp))
		served++;
	if (qp->state == IBV_QPS_ERR)
		flush_receives(qp);
	return served;
}

static bool turn(void)
{
	bool worked = false;

	for (struct qp *qp = fabric->qps; qp <= fabric->qps + fabric->last_qp; qp++) {
		if (qp->object.pid != self)
			continue;
		worked |= nic_serve(qp);
		event_deliver(&qp->object);
	}
	for (struct cq *cq = fabric->cqs; cq <= fabric->cqs + fabric->last_cq; cq++) {
		if (cq->object.pid != self)
			continue;
		if (cq->channel_fd >= 0 && driver_of(&cq->object)->disarm(cq))
			event_notify(cq);
		event_deliver(&cq->object);
	}
	contexts_report_ports();
	return worked;
}

static void *run(void *unused)
{
	for (unsigned sleep_us = MIN_SLEEP_US;; usleep(sleep_us)) {
		fabric_lock();
		sleep_us = turn() ? MIN_SLEEP_US : MIN(sleep_us + MIN_SLEEP_US, MAX_SLEEP_US);
		fabric_unlock();
	}
	return unused;
}

/* Once in each process, since a thread does not survive a fork. It takes none of the program's signals. */
void nic_start(void)
{
	static pid_t started_in;
	sigset_t all, before;
	pthread_t thread;

	if (started_in == self)
		return;
	started_in = self;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&thread, NULL, run, NULL))
		die("cannot start the adapter's thread");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_setname_np(thread, "softnic");
}
