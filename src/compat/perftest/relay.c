/* SPDX-License-Identifier: BSD-2-Clause */
/* perftest's control connection over rdma_cm. */
#include "compat/perftest/relay.h"

#include "util/quantity.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <rdmameter.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	SLOT_BYTES = 4096,
	RECEIVES = 15,
	SEND_SLOT = RECEIVES,
	RESOLVE_MS = 2000,
	RETRIES = 7,
	PROBES_PER_TIMEOUT = 4
};
#define REDIAL_NS (50 * MILLISECOND)
#define FLUSH_NS SECOND

struct relay {
	struct rdma_event_channel *events;
	struct rdma_cm_id *listener, *id;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	uint8_t (*slots)[SLOT_BYTES];

	int fd; /* the thread's end of the socket pair */
	bool relaying, sending;
	uint64_t timeout_ns, posted_ns;
	pthread_t thread;
	struct error trouble; /* the thread's, until it has @ended */
	_Atomic bool ended;
};

static int cannot(const char *what, struct error *err)
{
	return fail(err, "connect",
		    errno == ENODEV ? "load the rdma_ucm module, and give the port an IP address" : NULL,
		    "cannot %s for the rdma_cm control connection: %m", what);
}

static struct relay *relay_new(struct error *err)
{
	struct relay *r = calloc(1, sizeof *r);

	if (r && (r->events = rdma_create_event_channel())) {
		fcntl(r->events->fd, F_SETFL, O_NONBLOCK);
		return r;
	}
	cannot("open a channel", err);
	free(r);
	return NULL;
}

static int post_receive(struct relay *r, uint64_t slot, struct error *err)
{
	struct ibv_sge entry = { (uintptr_t)r->slots[slot], SLOT_BYTES, r->mr->lkey };
	struct ibv_recv_wr *bad;

	errno = ibv_post_recv(r->id->qp, &(struct ibv_recv_wr){ slot, NULL, &entry, 1 }, &bad);
	return errno ? cannot("post a receive", err) : 0;
}

/* With no bytes it is a write of nothing, which the peer's adapter answers and its program never sees. */
static int post_send(struct relay *r, uint32_t bytes)
{
	struct ibv_sge entry = { (uintptr_t)r->slots[SEND_SLOT], bytes, r->mr->lkey };
	struct ibv_send_wr *bad, request = {
		SEND_SLOT,	  NULL, &entry, bytes != 0, bytes ? IBV_WR_SEND : IBV_WR_RDMA_WRITE,
		IBV_SEND_SIGNALED
	};

	request.wr.rdma.rkey = 1; /* unchecked in an empty write, but 0 is special to some iWARP adapters */
	r->sending = true;
	r->posted_ns = rdmm_monotonic_ns();
	errno = ibv_post_send(r->id->qp, &request, &bad);
	return errno ? cannot("post a message", &r->trouble) : 0;
}

static int open_queue(struct relay *r, struct error *err)
{
	const size_t bytes = (size_t)(RECEIVES + 1) * SLOT_BYTES;
	struct ibv_qp_init_attr attr = { .cap = { 1, RECEIVES, 1, 1 }, .qp_type = IBV_QPT_RC };

	if (!(r->slots = calloc(1, bytes)) || !(r->pd = ibv_alloc_pd(r->id->verbs)) ||
	    !(r->mr = ibv_reg_mr(r->pd, r->slots, bytes, IBV_ACCESS_LOCAL_WRITE)) ||
	    !(r->channel = ibv_create_comp_channel(r->id->verbs)) ||
	    !(r->cq = ibv_create_cq(r->id->verbs, RECEIVES + 1, NULL, r->channel, 0)))
		return cannot("set up memory and a completion queue", err);
	fcntl(r->channel->fd, F_SETFL, O_NONBLOCK);
	attr.send_cq = attr.recv_cq = r->cq;
	if (rdma_create_qp(r->id, r->pd, &attr))
		return cannot("make a queue pair", err);
	for (uint64_t slot = 0; slot < RECEIVES; slot++)
		if (post_receive(r, slot, err))
			return -1;
	return 0;
}

static void hang_up(struct relay *r)
{
	if (r->relaying) {
		pthread_join(r->thread, NULL);
		close(r->fd);
	}
	if (r->id && r->id->qp) {
		rdma_disconnect(r->id);
		rdma_destroy_qp(r->id);
	}
	if (r->cq)
		ibv_destroy_cq(r->cq);
	if (r->channel)
		ibv_destroy_comp_channel(r->channel);
	if (r->mr)
		ibv_dereg_mr(r->mr);
	if (r->pd)
		ibv_dealloc_pd(r->pd);
	if (r->id)
		rdma_destroy_id(r->id);
	free(r->slots);
	*r = (struct relay){ r->events, r->listener };
}

/* Returns 1, 0 if there is none, or -1. A request that comes while we have a client is turned away. */
static int take_event(struct relay *r, struct rdma_cm_event *copy, struct error *err)
{
	struct rdma_cm_event *event;

	while (rdma_get_cm_event(r->events, &event) == 0) {
		*copy = *event;
		rdma_ack_cm_event(event);
		RDMM_LOG("cm", "control: %s", rdma_event_str(copy->event));
		if (copy->event != RDMA_CM_EVENT_CONNECT_REQUEST || !r->id)
			return 1;
		rdma_reject(copy->id, NULL, 0);
		rdma_destroy_id(copy->id);
	}
	return errno == EAGAIN ? 0 : cannot("get an event", err);
}

/* Returns -1 once the connection is broken. */
static int take_completions(struct relay *r)
{
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *context;
	int count;

	while (ibv_get_cq_event(r->channel, &cq, &context) == 0)
		ibv_ack_cq_events(cq, 1);
	if (errno != EAGAIN || (errno = ibv_req_notify_cq(r->cq, 0)))
		return cannot("wait for completions", &r->trouble);
	while ((count = ibv_poll_cq(r->cq, 1, &wc)) == 1) {
		if (wc.status != IBV_WC_SUCCESS)
			return -1;
		if (wc.wr_id == SEND_SLOT)
			r->sending = false;
		else if ((send(r->fd, r->slots[wc.wr_id], wc.byte_len, MSG_NOSIGNAL) < 0 && errno != EPIPE) ||
			 post_receive(r, wc.wr_id, &r->trouble))
			return -1;
	}
	return count ? fail(&r->trouble, "device", NULL, "cannot poll the rdma_cm control connection") : 0;
}

/* One turn of the relay. Returns false when either side has gone. */
static bool carry(struct relay *r, bool *closing)
{
	struct rdma_cm_event event = { .event = RDMA_CM_EVENT_ESTABLISHED };

	if (take_event(r, &event, &r->trouble) < 0 || take_completions(r) ||
	    event.event == RDMA_CM_EVENT_DISCONNECTED)
		return false;
	uint64_t idle_ns = rdmm_monotonic_ns() - r->posted_ns, probe_ns = r->timeout_ns / PROBES_PER_TIMEOUT;
	uint64_t patience_ns = !r->sending ? probe_ns : *closing ? FLUSH_NS : r->timeout_ns - probe_ns;
	struct pollfd fds[] = { { r->sending && *closing ? -1 : r->fd, r->sending ? 0 : POLLIN },
				{ r->channel->fd, POLLIN },
				{ r->events->fd, POLLIN } };

	if (idle_ns >= patience_ns)
		return !r->sending && post_send(r, 0) == 0;
	poll(fds, ARRAY_SIZE(fds), (int)MIN((patience_ns - idle_ns) / MILLISECOND + 1, INT32_MAX));
	*closing |= (fds[0].revents & POLLHUP) != 0;
	if (r->sending || !fds[0].revents)
		return true;
	ssize_t bytes = read(r->fd, r->slots[SEND_SLOT], SLOT_BYTES);

	return bytes > 0 && post_send(r, bytes) == 0;
}

static void *relay_thread(void *argument)
{
	struct relay *r = argument;

	for (bool closing = false; carry(r, &closing);)
		;
	r->ended = true;
	shutdown(r->fd, SHUT_RDWR);
	return NULL;
}

static int start_relaying(struct relay *r, uint64_t timeout_ns, struct error *err)
{
	int fds[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds))
		return cannot("make a socket pair", err);
	fcntl(fds[0], F_SETFL, O_NONBLOCK);
	r->fd = fds[1];
	r->timeout_ns = timeout_ns;
	r->posted_ns = rdmm_monotonic_ns();
	errno = pthread_create(&r->thread, NULL, relay_thread, r);
	r->relaying = !errno;
	if (r->relaying)
		return fds[0];
	cannot("start a thread", err);
	close(fds[0]);
	close(fds[1]);
	return -1;
}

/* Returns 1 if the next event is @wanted, 0 if it is another or none comes in time, or -1. */
static int await(struct relay *r, struct supervisor *supervisor, enum rdma_cm_event_type wanted,
		 uint64_t until_ns, struct rdma_cm_event *event, struct error *err)
{
	int got;

	while (!(got = take_event(r, event, err))) {
		int ready = supervisor_poll(supervisor, r->events->fd, POLLIN, until_ns, err);

		if (ready <= 0)
			return ready;
	}
	return got < 0 ? -1 : event->event == wanted;
}

static struct rdma_conn_param parameters(void)
{
	return (struct rdma_conn_param){ .retry_count = RETRIES, .rnr_retry_count = RETRIES };
}

struct relay *relay_listen(const struct relay_address *own, uint16_t port, struct error *err)
{
	struct relay *r = relay_new(err);
	struct sockaddr_storage address;

	ip_to_socket(&own->ip, port, own->interface, &address);
	if (!r)
		return NULL;
	if (rdma_create_id(r->events, &r->listener, NULL, RDMA_PS_TCP) == 0) {
		rdma_set_option(r->listener, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &(int){ 0 }, sizeof(int));
		if (rdma_bind_addr(r->listener, (struct sockaddr *)&address) == 0 &&
		    rdma_listen(r->listener, 1) == 0)
			return r;
	}
	error_set(err, "listen",
		  errno == EADDRINUSE ? "stop what is listening there, or choose another port" : NULL,
		  "cannot listen on rdma_cm port %u: %m", port);
	relay_close(r);
	return NULL;
}

int relay_accept(struct relay *r, struct supervisor *supervisor, struct error *err)
{
	struct rdma_conn_param ours = parameters();
	struct rdma_cm_event event;
	int got = 0;

	while (!got) {
		hang_up(r);
		got = await(r, supervisor, RDMA_CM_EVENT_CONNECT_REQUEST, UNSET, &event, err);
		if (got <= 0)
			continue;
		r->id = event.id;
		if (open_queue(r, err))
			return -1;
		if (rdma_accept(r->id, &ours))
			got = errno == EINVAL ? 0
					      : cannot("accept the client", err); /* EINVAL: it has left */
		else
			got = await(r, supervisor, RDMA_CM_EVENT_ESTABLISHED,
				    rdmm_monotonic_ns() + supervisor->timeout_ns, &event, err);
	}
	return got < 0 ? -1 : start_relaying(r, supervisor->timeout_ns, err);
}

void relay_stop_listening(struct relay *r)
{
	if (r->listener)
		rdma_destroy_id(r->listener);
	r->listener = NULL;
}

/* Returns as await() does, with the last event in @event. */
static int try_dial(struct relay *r, struct supervisor *supervisor, struct sockaddr *from,
		    struct sockaddr *to, uint64_t until_ns, struct rdma_cm_event *event, struct error *err)
{
	struct rdma_conn_param ours = parameters();

	if (rdma_create_id(r->events, &r->id, NULL, RDMA_PS_TCP) ||
	    rdma_resolve_addr(r->id, from, to, RESOLVE_MS))
		return cannot("resolve the address", err);
	int got = await(r, supervisor, RDMA_CM_EVENT_ADDR_RESOLVED, until_ns, event, err);

	if (got == 1)
		got = rdma_resolve_route(r->id, RESOLVE_MS)
			      ? cannot("resolve the route", err)
			      : await(r, supervisor, RDMA_CM_EVENT_ROUTE_RESOLVED, until_ns, event, err);
	if (got != 1)
		return got;
	if (open_queue(r, err))
		return -1;
	return rdma_connect(r->id, &ours)
		       ? cannot("connect", err)
		       : await(r, supervisor, RDMA_CM_EVENT_ESTABLISHED, until_ns, event, err);
}

struct relay *relay_dial(struct supervisor *supervisor, const struct relay_address *own,
			 const struct sockaddr_storage *to, int *fd, struct error *err)
{
	uint64_t until_ns = rdmm_monotonic_ns() + supervisor->timeout_ns;
	struct in6_addr ip = ip_from_socket((const struct sockaddr *)to);
	struct rdma_cm_event event = { .event = RDMA_CM_EVENT_UNREACHABLE };
	struct sockaddr_storage from, target = *to;
	struct relay *r = relay_new(err);
	int got = r ? 0 : -1;

	ip_to_socket(&own->ip, 0, own->interface, &from);
	while (!got && rdmm_monotonic_ns() < until_ns) {
		hang_up(r);
		got = try_dial(r, supervisor, ip_is_set(&own->ip) ? (struct sockaddr *)&from : NULL,
			       (struct sockaddr *)&target, until_ns, &event, err)
			      ?: supervisor_poll(supervisor, -1, 0, rdmm_monotonic_ns() + REDIAL_NS, err);
	}
	if (!got)
		error_set(err, "no_server",
			  "start the server with -R or -z too, and give the address of its RDMA port",
			  "cannot reach %s over rdma_cm after trying for %s; the last event was %s",
			  ip_show(&ip).text, show_typed(supervisor->timeout_ns, UNIT_NS).text,
			  rdma_event_str(event.event));
	if (got == 1 && (*fd = start_relaying(r, supervisor->timeout_ns, err)) >= 0)
		return r;
	relay_close(r);
	return NULL;
}

struct in6_addr relay_ip(const struct relay *r, bool of_peer)
{
	return ip_from_socket(of_peer ? rdma_get_peer_addr(r->id) : rdma_get_local_addr(r->id));
}

int relay_check(const struct relay *r, struct error *err)
{
	if (!r->ended || !error_held(&r->trouble))
		return 0;
	*err = r->trouble;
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
	hang_up(r);
	relay_stop_listening(r);
	rdma_destroy_event_channel(r->events);
	free(r);
}
