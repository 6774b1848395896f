/* SPDX-License-Identifier: BSD-2-Clause */
/* The adapter's thread: it watches this process's doorbells, retries, flushes and completes. */
#include "softnic.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	REQUESTS_PER_TURN = 64,
	MIN_SLEEP_US = 20,
	MAX_SLEEP_US = 1000,
	ACK_TIMEOUT_UNIT_NS = 4096,
	RNR_WAIT_NS = 1000000, /* whatever min_rnr_timer says */
};

/* The completions of an SRD QP's turn, which are written once it is over. */
static struct {
	bool holds;
	unsigned count;
	struct {
		struct qp *qp;
		struct completion completion;
	} entries[2 * MAX_SHUFFLED];
} held;

static void complete(struct qp *qp, const struct completion *completion)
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

void nic_complete(struct qp *qp, const struct completion *completion)
{
	if (!held.holds) {
		complete(qp, completion);
		return;
	}
	held.entries[held.count].qp = qp;
	held.entries[held.count++].completion = *completion;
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
static bool carry_out(struct qp *qp, const struct request *request)
{
	const struct limits *limits = &port_of(&qp->object)->limits;
	enum ibv_wc_status status;

	if (qp->state == IBV_QPS_ERR) {
		status = IBV_WC_WR_FLUSH_ERR;
	} else if (qp->sq.done + 1 == limits->fail_at) {
		status = limits->fail_status;
	} else {
		status = transfer(qp, request);
		if (will_retry(qp, status))
			return false;
	}
	qp->retrying_for = IBV_WC_SUCCESS;
	qp->sq.done++;
	if (status || request->is_signalled)
		nic_complete(qp, &(struct completion){ .status = status,
						       .id = request->id,
						       .request = request,
						       .bytes = request->local.bytes });
	return true;
}

static unsigned serve_in_order(struct qp *qp, uint16_t posted)
{
	struct request request;
	unsigned served = 0;

	for (; qp->sq.next != posted && served < REQUESTS_PER_TURN; served++) {
		driver_of(&qp->object)->read_request(qp, qp->sq.next, &request);
		request.read_ns = now_ns();
		if (!carry_out(qp, &request))
			break;
		qp->sq.next += request.wqe_count;
	}
	return served;
}

/* Fills @order with the numbers below @count. */
static void shuffle(uint8_t *order, unsigned count, unsigned *seed)
{
	for (unsigned i = 0; i < count; i++) {
		unsigned other = rand_r(seed) % (i + 1);

		order[i] = order[other];
		order[other] = i;
	}
}

static void fill_backlog(struct qp *qp, uint16_t posted)
{
	struct backlog *backlog = qp->backlog;

	backlog->count = backlog->served = 0;
	while (qp->sq.next != posted && backlog->count < MAX_SHUFFLED)
		driver_of(&qp->object)->read_request(qp, qp->sq.next++, &backlog->requests[backlog->count++]);
	shuffle(backlog->order, backlog->count, &backlog->seed);
	for (unsigned i = 0; i < backlog->count; i++)
		backlog->overtaken += backlog->order[i] < i;
}

/* The receivers' come first, since a sender's completion says that the message has been delivered. */
static void write_held(unsigned *seed)
{
	uint8_t order[2 * MAX_SHUFFLED] = { 0 };

	shuffle(order, held.count, seed);
	for (int receives = 1; receives >= 0; receives--)
		for (unsigned i = 0; i < held.count; i++)
			if (held.entries[order[i]].completion.is_receive == receives)
				complete(held.entries[order[i]].qp, &held.entries[order[i]].completion);
	held.count = 0;
}

/* SRD's requests arrive in one random order, and complete at both ends in others. */
static unsigned serve_shuffled(struct qp *qp, uint16_t posted)
{
	struct backlog *backlog = qp->backlog;

	if (backlog->served == backlog->count)
		fill_backlog(qp, posted);
	unsigned before = backlog->served;

	held.holds = true;
	while (backlog->served < backlog->count &&
	       carry_out(qp, &backlog->requests[backlog->order[backlog->served]]))
		backlog->served++;
	held.holds = false;
	write_held(&backlog->seed);
	return backlog->served - before;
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
	/* The provider clears the doorbells only after a reset. */
	if (qp->state == IBV_QPS_RESET)
		return false;
	uint16_t posted = driver_of(&qp->object)->read_doorbell(&qp->object, qp->sq.doorbell);

	if (port_of(&qp->object)->limits.exact)
		exact_check(qp);
	unsigned served = qp->backlog ? serve_shuffled(qp, posted) : serve_in_order(qp, posted);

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
