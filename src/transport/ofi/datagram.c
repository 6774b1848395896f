/* SPDX-License-Identifier: BSD-2-Clause */
/* A libfabric endpoint that serves many peers, for ports that have no UD. */
#include "transport/datagram.h"

#include "transport/ofi/ofi.h"

#include <pthread.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

enum { RECEIVES = 128, EXPECTED_PEERS = 256 };

struct rdm_receive {
	struct fi_context2 scratch; /* the provider's */
	uint8_t data[DATAGRAM_BYTES];
};

struct rdm_endpoint {
	struct datagram_endpoint base;
	pthread_mutex_t lock; /* the domain takes one thread at a time */
	struct ofi_domain domain;
	struct fid_ep *endpoint;
	struct fid_av *av;
	struct fid_cq *cq;
	struct ofi_mr mr;
	struct rdm_receive receives[RECEIVES];
};

/* Messages are injected, so that one to a peer that is cut off holds no buffer of ours. */
static struct fi_info *find_provider(const struct device *device, struct error *err)
{
	const struct ofi_device *own = device->own;
	const struct fi_info *info = ofi_first_fit(own->info, &device->port, DATAGRAM_BYTES);

	while (info && info->tx_attr->inject_size < DATAGRAM_BYTES)
		info = ofi_first_fit(info->next, &device->port, DATAGRAM_BYTES);
	struct fi_info *copy = info ? fi_dupinfo(info) : NULL;

	if (!copy)
		error_set(err, "unsupported", NULL, "%s cannot inject messages of %d bytes",
			  device->port.device, DATAGRAM_BYTES);
	return copy;
}

/* Some providers, such as efa in libfabric 1, have no file to wait on. */
static int open_cq(struct rdm_endpoint *rdm)
{
	struct ofi_domain quiet = rdm->domain;

	quiet.err = &(struct error){ 0 };
	if (ofi_cq_open(&quiet, 2 * (size_t)RECEIVES, &rdm->cq, &rdm->base.fd) == 0)
		return 0;
	CLOSE(rdm->cq);
	rdm->cq = NULL;
	rdm->base.fd = -1;
	return ofi_cq_open(&rdm->domain, 2 * (size_t)RECEIVES, &rdm->cq, NULL);
}

static int post_receive(struct rdm_endpoint *rdm, struct rdm_receive *receive)
{
	ssize_t status = fi_recv(rdm->endpoint, receive->data, sizeof receive->data, rdm->mr.descriptor,
				 FI_ADDR_UNSPEC, receive);

	return ofi_check(&rdm->domain, (int)status, "post a receive");
}

static int rdm_open(struct device *device, struct datagram_endpoint **endpoint, struct error *err)
{
	struct fi_av_attr av_attr = { .type = FI_AV_UNSPEC, .count = EXPECTED_PEERS };
	struct rdm_endpoint *rdm = calloc(1, sizeof *rdm);
	size_t name_bytes = DATAGRAM_ADDRESS_BYTES - 1;

	if (!rdm)
		return fail_memory(err);
	struct ofi_domain *domain = &rdm->domain;

	*endpoint = &rdm->base;
	pthread_mutex_init(&rdm->lock, NULL);
	if (ofi_domain_open(domain, find_provider(device, err), err) || open_cq(rdm) ||
	    ofi_check(domain, fi_av_open(domain->fid, &av_attr, &rdm->av, NULL), "make an address vector") ||
	    ofi_check(domain, ofi_ep_open(domain, domain->info, &rdm->endpoint, NULL), "make an endpoint") ||
	    ofi_check(domain, ofi_ep_enable(rdm->endpoint, &rdm->av->fid, rdm->cq), "enable an endpoint") ||
	    ofi_mr_open(domain, rdm->endpoint, &rdm->mr, NULL, rdm->receives, sizeof rdm->receives, FI_RECV))
		return -1;
	for (size_t i = 0; i < MIN(RECEIVES, domain->info->rx_attr->size); i++)
		if (post_receive(rdm, &rdm->receives[i]))
			return -1;
	/* The first poll must not meet another rail's fi_getinfo(): see ofi_worker_open(). */
	fi_cq_read(rdm->cq, NULL, 0);
	return ofi_check(domain, fi_getname(&rdm->endpoint->fid, rdm->base.address.bytes, &name_bytes),
			 "name its endpoint");
}

/* Over IP, that rules out system ports, and addresses that mean something only on this host or its link. */
static bool could_be_peer(const struct rdm_endpoint *rdm, const struct datagram_address *address)
{
	uint32_t format = rdm->domain.info->addr_format;
	struct sockaddr_in6 own, far;

	if (format != FI_SOCKADDR && format != FI_SOCKADDR_IN && format != FI_SOCKADDR_IN6)
		return true;
	memcpy(&own, rdm->base.address.bytes, sizeof own);
	memcpy(&far, address->bytes, sizeof far);
	struct in6_addr own_ip = ip_from_socket((struct sockaddr *)&own);
	struct in6_addr far_ip = ip_from_socket((struct sockaddr *)&far);

	if (!ip_is_set(&own_ip))
		return true;
	return far.sin6_family == own.sin6_family && ntohs(far.sin6_port) >= IPPORT_RESERVED &&
	       ip_is_set(&far_ip) && ip_is_loopback(&far_ip) == ip_is_loopback(&own_ip) &&
	       ip_is_link_local(&far_ip) == ip_is_link_local(&own_ip);
}

static void *rdm_add_peer(struct datagram_endpoint *endpoint, const struct datagram_address *address,
			  UNUSED uint32_t flow_label)
{
	struct rdm_endpoint *rdm = (struct rdm_endpoint *)endpoint;
	struct datagram_address name = *address;

	if (!could_be_peer(rdm, address))
		return NULL;
	fi_addr_t *peer = malloc(sizeof *peer);

	if (!peer)
		return NULL;
	name.bytes[DATAGRAM_ADDRESS_BYTES - 1] = '\0'; /* it may be text */
	pthread_mutex_lock(&rdm->lock);
	int inserted = fi_av_insert(rdm->av, name.bytes, 1, peer, 0, NULL);

	pthread_mutex_unlock(&rdm->lock);
	if (inserted == 1)
		return peer;
	free(peer);
	return NULL;
}

static void rdm_remove_peer(struct datagram_endpoint *endpoint, void *peer)
{
	struct rdm_endpoint *rdm = (struct rdm_endpoint *)endpoint;

	pthread_mutex_lock(&rdm->lock);
	fi_av_remove(rdm->av, peer, 1, 0);
	pthread_mutex_unlock(&rdm->lock);
	free(peer);
}

static void rdm_send(struct datagram_endpoint *endpoint, void *peer, const void *data, size_t bytes,
		     UNUSED uint64_t tag)
{
	struct rdm_endpoint *rdm = (struct rdm_endpoint *)endpoint;

	pthread_mutex_lock(&rdm->lock);
	fi_inject(rdm->endpoint, data, bytes, *(fi_addr_t *)peer);
	pthread_mutex_unlock(&rdm->lock);
}

/* A message that was too long, or one to a peer that has gone. Neither harms the endpoint. */
static int take_error(struct rdm_endpoint *rdm)
{
	struct fi_cq_err_entry entry = { 0 };

	if (fi_cq_readerr(rdm->cq, &entry, 0) != 1)
		return 1;
	uintptr_t offset = (uintptr_t)entry.op_context - (uintptr_t)rdm->receives;

	if (offset >= sizeof rdm->receives)
		return 1;
	return post_receive(rdm, entry.op_context) ? -1 : 1;
}

static int take_event(struct rdm_endpoint *rdm, struct datagram_event *event)
{
	struct fi_cq_data_entry entry;
	ssize_t count = fi_cq_read(rdm->cq, &entry, 1);

	if (count == -FI_EAVAIL)
		return take_error(rdm);
	if (count == -FI_EAGAIN || count == 0)
		return rdm->base.fd >= 0 &&
		       fi_trywait(rdm->domain.fabric, &(struct fid *){ &rdm->cq->fid }, 1) == -FI_EAGAIN;
	if (ofi_check(&rdm->domain, (int)count, "read its completion queue"))
		return -1;
	if (!(entry.flags & FI_RECV) || !entry.op_context)
		return 1;
	struct rdm_receive *receive = entry.op_context;

	event->bytes = MIN(entry.len, DATAGRAM_BYTES);
	memcpy(event->data, receive->data, event->bytes);
	return post_receive(rdm, receive) ? -1 : 1;
}

static int rdm_poll(struct datagram_endpoint *endpoint, struct datagram_event *event, struct error *err)
{
	struct rdm_endpoint *rdm = (struct rdm_endpoint *)endpoint;

	*event = (struct datagram_event){ 0 };
	pthread_mutex_lock(&rdm->lock);
	rdm->domain.err = err;
	int count = take_event(rdm, event);

	pthread_mutex_unlock(&rdm->lock);
	return count;
}

static void rdm_close(struct datagram_endpoint *endpoint)
{
	struct rdm_endpoint *rdm = (struct rdm_endpoint *)endpoint;

	CLOSE(rdm->endpoint);
	CLOSE(rdm->mr.fid);
	CLOSE(rdm->av);
	CLOSE(rdm->cq);
	ofi_domain_close(&rdm->domain);
	pthread_mutex_destroy(&rdm->lock);
	free(rdm);
}

const struct datagram_ops ofi_datagrams = { rdm_open, rdm_add_peer, rdm_remove_peer,
					    rdm_send, rdm_poll,	    rdm_close };
