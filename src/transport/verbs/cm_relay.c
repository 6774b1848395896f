/* SPDX-License-Identifier: BSD-2-Clause */
/* Relays between a socket and a QP that rdma_cm connects. */
#include "transport/cm_relay.h"

#include "host/machine.h"
#include "transport/verbs/cq.h"
#include "transport/verbs/verbs.h"
#include "util/text.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <string.h>
#include <unistd.h>

enum { SLOT_BYTES = 4096, RECEIVES = 15, SEND_SLOT = RECEIVES, RETRIES = 7, PROBES_PER_TIMEOUT = 4 };
#define FLUSH_NS SECOND

struct relay {
	struct cm cm; /* its error is the caller's until the thread starts */
	enum relay_failure last_failure;

	struct verbs_conn conn;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	uint8_t slots[RECEIVES + 1][SLOT_BYTES];

	int fd; /* the thread's end of the socket pair */
	bool relaying, sending;
	uint64_t timeout_ns, posted_ns;
	pthread_t thread;
	struct error error; /* the thread's, until it has @ended */
	_Atomic bool ended;
};

static int cannot(const struct relay *r, const char *what)
{
	return cm_fail(&r->cm, FORMAT("%s for the control connection", what));
}

static int cannot_allocate(const struct relay *r, const char *what)
{
	if (machine_blame_memlock(FORMAT("%s for the control connection", what), sizeof r->slots, r->cm.err))
		return -1;
	return cannot(r, what);
}

/* A receive's wr_id is its slot's address, and a send's is 0. */
static int post_receive(struct relay *r, uint8_t *slot)
{
	return rdma_post_recv(r->conn.id, slot, slot, SLOT_BYTES, r->mr) ? cannot(r, "post a receive") : 0;
}

/*
 * With no bytes it is a write of nothing, which the peer's adapter answers and its program never sees.
 * That write's key is not checked, but 0 is special to some iWARP adapters.
 */
static int post_send(struct relay *r, uint32_t bytes)
{
	int status =
		bytes ? rdma_post_send(r->conn.id, NULL, r->slots[SEND_SLOT], bytes, r->mr, IBV_SEND_SIGNALED)
		      : rdma_post_writev(r->conn.id, NULL, NULL, 0, IBV_SEND_SIGNALED, 0, 1);

	r->sending = true;
	r->posted_ns = rdmm_monotonic_ns();
	return status ? cannot(r, "post a message") : 0;
}

/* A request that comes while we have a client is turned away. */
static struct verbs_conn *admit(struct cm *cm, const struct rdma_cm_event *request)
{
	struct verbs_conn *conn = &container_of(cm, struct relay, cm)->conn;

	(void)request;
	return conn->id ? NULL : conn;
}

static int open_qp(struct cm *cm, const struct cm_event *event, struct rdma_conn_param *param)
{
	struct relay *r = container_of(cm, struct relay, cm);
	struct ibv_context *context = event->conn->id->verbs;

	if (!(r->pd = ibv_alloc_pd(context)) ||
	    !(r->mr = mr_register(r->pd, r->slots, sizeof r->slots, IBV_ACCESS_LOCAL_WRITE)) ||
	    !(r->channel = cq_open_channel(context)) ||
	    !(r->cq = ibv_create_cq(context, RECEIVES + 1, NULL, r->channel, 0)))
		return cannot_allocate(r, "set up memory and a completion queue");
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = r->cq, .recv_cq = r->cq, .cap = { 1, RECEIVES, 1, 1 }, .pd = r->pd
	};

	if (qp_create(&r->conn, QP_RC, &attr, true))
		return cannot_allocate(r, "make a queue pair");
	for (uint64_t slot = 0; slot < RECEIVES; slot++)
		if (post_receive(r, r->slots[slot]))
			return -1;
	param->retry_count = RETRIES;
	return 0;
}

static void drop_connection(struct relay *r)
{
	if (r->relaying) {
		pthread_join(r->thread, NULL);
		close(r->fd);
	}
	cm_release(&r->cm, &r->conn);
	cq_close(r->cq, r->channel);
	mr_deregister(r->mr);
	if (r->pd)
		ibv_dealloc_pd(r->pd);
	*r = (struct relay){ r->cm, r->last_failure };
}

/* Returns -1 once the connection is broken. */
static int take_completions(struct relay *r)
{
	struct ibv_wc wc;
	int count;

	if (cq_take_event(r->channel, &r->error) < 0 || cq_arm(r->cq, &r->error))
		return -1;
	while ((count = ibv_poll_cq(r->cq, 1, &wc)) == 1) {
		uint8_t *slot = (uint8_t *)(uintptr_t)wc.wr_id;

		if (wc.status != IBV_WC_SUCCESS)
			return -1;
		if (!slot)
			r->sending = false;
		else if ((send(r->fd, slot, wc.byte_len, MSG_NOSIGNAL) < 0 && errno != EPIPE) ||
			 post_receive(r, slot))
			return -1;
	}
	return count ? fail(&r->error, "device", NULL, "cannot poll the rdma_cm control connection") : 0;
}

/* How long after the last post it is time to probe the peer or, with a post in flight, to give up. */
static uint64_t wait_limit_ns(const struct relay *r, bool closing)
{
	uint64_t probe_ns = r->timeout_ns / PROBES_PER_TIMEOUT;

	if (!r->sending)
		return probe_ns;
	return closing ? FLUSH_NS : r->timeout_ns - probe_ns;
}

/* One turn of the relay. Returns false when either side has gone. */
static bool relay_once(struct relay *r, bool *closing)
{
	/* What arrived before a disconnection is delivered. */
	int got = cm_next(&r->cm, &(struct cm_event){ 0 });

	if (take_completions(r) || got)
		return false;
	uint64_t idle_ns = rdmm_monotonic_ns() - r->posted_ns, limit_ns = wait_limit_ns(r, *closing);
	struct pollfd fds[] = { { r->sending && *closing ? -1 : r->fd, r->sending ? 0 : POLLIN },
				{ r->channel->fd, POLLIN },
				{ r->cm.channel->fd, POLLIN } };

	if (idle_ns >= limit_ns)
		return !r->sending && post_send(r, 0) == 0;
	poll(fds, ARRAY_SIZE(fds), (int)MIN((limit_ns - idle_ns) / MILLISECOND + 1, INT32_MAX));
	*closing |= (fds[0].revents & POLLHUP) != 0;
	if (r->sending || !fds[0].revents)
		return true;
	ssize_t bytes = read(r->fd, r->slots[SEND_SLOT], SLOT_BYTES);

	return bytes > 0 && post_send(r, bytes) == 0;
}

static void *relay_thread(void *argument)
{
	struct relay *r = argument;

	for (bool closing = false; relay_once(r, &closing);)
		;
	r->ended = true;
	shutdown(r->fd, SHUT_RDWR);
	return NULL;
}

int relay_start(struct relay *r, uint64_t timeout_ns, struct error *err)
{
	int fds[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds))
		return fail(err, "connect", NULL, "cannot make a socket pair for the control connection: %m");
	fcntl(fds[0], F_SETFL, O_NONBLOCK);
	r->fd = fds[1];
	r->timeout_ns = timeout_ns;
	r->posted_ns = rdmm_monotonic_ns();
	r->cm.err = &r->error;
	int cause = pthread_create(&r->thread, NULL, relay_thread, r);

	r->relaying = !cause;
	if (r->relaying)
		return fds[0];
	close(fds[0]);
	close(fds[1]);
	return fail(err, "connect", NULL, "cannot start a thread for the control connection: %s",
		    strerror(cause));
}

struct relay *relay_open(const struct relay_address *own, uint16_t port, const struct sockaddr_storage *to,
			 struct error *err)
{
	struct relay *r = calloc(1, sizeof *r);

	if (!r) {
		(void)fail_memory(err);
		return NULL;
	}
	r->cm = (struct cm){ .err = err,
			     .dials = to != NULL,
			     .both_families = true,
			     .resolve_ms = CM_RESOLVE_MS,
			     .admit = admit,
			     .open_qp = open_qp };
	if (!to || ip_is_set(&own->ip))
		ip_to_socket(&own->ip, port, own->interface, &r->cm.from);
	if (to)
		r->cm.to = *to;
	if (cm_open(&r->cm))
		cannot(r, "open a channel");
	else if (to || cm_listen(&r->cm, "listen") == 0)
		return r;
	relay_close(r);
	return NULL;
}

int relay_begin(struct relay *r, struct error *err)
{
	drop_connection(r);
	r->cm.err = err;
	return r->cm.dials ? cm_dial(&r->cm, &r->conn) : 0;
}

/* iWARP gives TCP's errors as the status of a rejection. */
static enum relay_failure failure_of(const struct cm_event *event)
{
	const struct rdma_cm_event *raw = &event->raw;

	if (raw->event == RDMA_CM_EVENT_ADDR_ERROR && raw->status == -ENODEV)
		return RELAY_NO_DEVICE;
	if (raw->event == RDMA_CM_EVENT_ADDR_ERROR || raw->event == RDMA_CM_EVENT_ROUTE_ERROR)
		return RELAY_NO_ROUTE;
	if (raw->event != RDMA_CM_EVENT_REJECTED)
		return RELAY_NO_ANSWER;
	if (raw->status == -ECONNREFUSED || strcmp(event->reason, "no_listener") == 0)
		return RELAY_NO_LISTENER;
	return RELAY_REJECTED;
}

int relay_progress(struct relay *r, int *wait_fd)
{
	struct cm_event event;
	int got = cm_next(&r->cm, &event);

	*wait_fd = got ? -1 : r->cm.channel->fd;
	if (got <= 0)
		return got;
	r->last_failure = failure_of(&event);
	return event.step == STEP_ESTABLISH;
}

enum relay_failure relay_last_failure(const struct relay *r)
{
	return r->last_failure;
}

void relay_stop_listening(struct relay *r)
{
	cm_destroy_id(&r->cm.listener);
}

struct in6_addr relay_ip(const struct relay *r, bool of_peer)
{
	return ip_from_socket(of_peer ? rdma_get_peer_addr(r->conn.id) : rdma_get_local_addr(r->conn.id));
}

int relay_check(const struct relay *r, struct error *err)
{
	if (!r->ended || !error_held(&r->error))
		return 0;
	*err = r->error;
	return -1;
}

void relay_explain(const struct relay *r, struct error *err)
{
	if (error_is(err, "peer_lost"))
		relay_check(r, err);
}

void relay_close(struct relay *r)
{
	if (!r)
		return;
	drop_connection(r);
	cm_close(&r->cm);
	free(r);
}
