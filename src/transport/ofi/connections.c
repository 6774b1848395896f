/* SPDX-License-Identifier: BSD-2-Clause */
/* The connector for libfabric's connected endpoints. */
#include "transport/connector.h"
#include "transport/ofi/ofi.h"
#include "util/text.h"

#include <poll.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

enum { BUNDLE = 256, FILES_PER_BUNDLE = 6, EVENTS_PER_TURN = 64, EVENT_DATA_BYTES = 256 };

/*
 * A provider may visit every endpoint of a queue each time that it is read. So endpoints have their
 * queues in small bundles, and only a bundle that is waiting for something is read.
 */
struct bundle {
	struct fid_eq *eq;
	struct fid_cq *cq; /* NULL for the listener's */
	int eq_fd, cq_fd;
	unsigned waiting;
};

struct fabric_hub {
	struct hub base;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_pep *listener;
	struct bundle *bundles; /* the listener's is the first */
	unsigned bundle_count;
	struct pollfd *fds;
};

struct fabric_connection {
	struct connection base;
	struct fi_context2 scratch; /* the provider's, for the message */
	struct fid_ep *endpoint;
	struct fi_info *request; /* at the accepting end, until there is an endpoint */
	unsigned waiting;	 /* for how many of two things: to be connected, and the message */
};

static struct fabric_hub *fabric_hub(const struct hub *hub)
{
	return (struct fabric_hub *)hub;
}

static struct bundle *bundle_of(const struct fabric_connection *connection)
{
	return &fabric_hub(connection->base.hub)->bundles[1 + connection->base.index / BUNDLE];
}

static const char *status_reason(ssize_t status)
{
	return status ? reason_of((int)-status) : NULL;
}

static uint64_t count_files(const struct terms *terms)
{
	return terms->count + FILES_PER_BUNDLE * (terms->count / BUNDLE + 2 * (uint64_t)terms->threads);
}

static int open_bundle(struct fabric_hub *hub, struct bundle *bundle)
{
	struct fi_cq_attr attr = { .size = BUNDLE, .format = FI_CQ_FORMAT_CONTEXT, .wait_obj = FI_WAIT_FD };
	int status =
		fi_eq_open(hub->fabric, &(struct fi_eq_attr){ .wait_obj = FI_WAIT_FD }, &bundle->eq, NULL);

	bundle->cq_fd = -1;
	status = status ?: fi_control(&bundle->eq->fid, FI_GETWAIT, &bundle->eq_fd);
	if (status || bundle == hub->bundles)
		return status;
	status = fi_cq_open(hub->domain, &attr, &bundle->cq, NULL);
	return status ?: fi_control(&bundle->cq->fid, FI_GETWAIT, &bundle->cq_fd);
}

static int start_listening(struct fabric_hub *hub)
{
	struct sockaddr_in6 address = { 0 }; /* either family fits, with the port in the same place */
	int status = fi_passive_ep(hub->fabric, hub->info, &hub->listener, NULL);

	status = status ?: fi_pep_bind(hub->listener, &hub->bundles->eq->fid, 0);
	if (!status)
		fi_control(&hub->listener->fid, FI_BACKLOG, &(int){ MAX_QUEUES });
	status = status ?: fi_listen(hub->listener);
	status = status ?: fi_getname(&hub->listener->fid, &address, &(size_t){ sizeof address });
	hub->base.ours->cm_port = be16toh(address.sin6_port);
	hub->bundles->waiting = 1;
	return status;
}

static void plot_course(struct course *course, bool dials)
{
	course_add(course, STEP_CREATE_QP, false);
	course_add(course, STEP_QP_INIT, false);
	course_add(course, STEP_CONNECT, dials);
	if (!dials)
		course_add(course, STEP_ESTABLISH, true);
	course_add(course, STEP_FIRST_MESSAGE, true);
	course_add(course, STEP_DISCONNECT, false);
	course_add(course, STEP_DESTROY_QP, false);
}

static int open_hub(struct hub *base)
{
	struct fabric_hub *hub = fabric_hub(base);
	unsigned bundles = 1 + howmany(base->count, BUNDLE);

	plot_course(&base->course, base->terms->dials);
	hub->info = provider_find_connected(base->terms->device, &base->error);
	if (!hub->info)
		return -1;
	hub->bundles = calloc(bundles, sizeof *hub->bundles);
	hub->fds = calloc(2 * bundles + 1, sizeof *hub->fds);
	if (!hub->bundles || !hub->fds)
		return fail_memory(&base->error);
	int status = fi_fabric(hub->info->fabric_attr, &hub->fabric, NULL);

	status = status ?: fi_domain(hub->fabric, hub->info, &hub->domain, NULL);
	while (!status && hub->bundle_count < bundles)
		status = open_bundle(hub, &hub->bundles[hub->bundle_count++]);
	if (!status && !base->terms->dials)
		status = start_listening(hub);
	return fabric_check(hub->info, status, "prepare for connections", &base->error);
}

static void set_waiting(struct fabric_connection *connection, unsigned waiting)
{
	bundle_of(connection)->waiting += waiting - connection->waiting;
	connection->waiting = waiting;
}

static void take_awaited(struct fabric_connection *connection, enum step step, const char *reason)
{
	set_waiting(connection, MAX(connection->waiting, 1) - 1);
	connection->base.hub->heard(&connection->base, step, reason);
}

/* Some providers resolve the peer's address as the endpoint is made. */
static bool aim(struct fabric_hub *hub)
{
	struct sockaddr_storage to = hub_destination(&hub->base);

	hub->info->dest_addr = malloc(sizeof to);
	if (!hub->info->dest_addr)
		return false;
	memcpy(hub->info->dest_addr, &to, sizeof to);
	hub->info->dest_addrlen = hub->info->src_addrlen;
	return true;
}

static const char *create_endpoint(struct fabric_hub *hub, struct fabric_connection *connection)
{
	struct fi_info *info = connection->request ?: hub->info;

	if (!connection->request && !info->dest_addr && !aim(hub))
		return reason_of(FI_ENOMEM);
	info->tx_attr->size = hub->info->tx_attr->size;
	info->rx_attr->size = hub->info->rx_attr->size;
	int status = fi_endpoint(hub->domain, info, &connection->endpoint, connection);

	if (status)
		connection->endpoint = NULL;
	return status_reason(status);
}

static const char *enable_endpoint(struct fabric_connection *connection)
{
	const struct bundle *bundle = bundle_of(connection);
	struct fid_ep *endpoint = connection->endpoint;
	ssize_t status = fi_ep_bind(endpoint, &bundle->eq->fid, 0);

	status = status ?: fi_ep_bind(endpoint, &bundle->cq->fid, FI_TRANSMIT | FI_RECV);
	status = status ?: fi_enable(endpoint);
	if (!status && !connection->base.hub->terms->dials)
		status = fi_recvmsg(endpoint, &(struct fi_msg){ .context = &connection->scratch },
				    FI_COMPLETION);
	return status_reason(status);
}

static const char *connect_or_accept(struct fabric_connection *connection)
{
	struct calling_card card = connection_card(&connection->base);
	const void *to = fabric_hub(connection->base.hub)->info->dest_addr;

	set_waiting(connection, 2);
	return status_reason(connection->base.hub->terms->dials
				     ? fi_connect(connection->endpoint, to, &card, sizeof card)
				     : fi_accept(connection->endpoint, NULL, 0));
}

static const char *close_endpoint(struct fabric_connection *connection)
{
	struct fid_ep *endpoint = connection->endpoint;

	if (connection->request && !endpoint)
		fi_reject(fabric_hub(connection->base.hub)->listener, connection->request->handle, NULL, 0);
	fi_freeinfo(connection->request);
	connection->request = NULL;
	connection->endpoint = NULL;
	if (connection->waiting)
		set_waiting(connection, 0);
	return endpoint ? status_reason(fi_close(&endpoint->fid)) : NULL;
}

static const char *take(struct connection *base, enum step step)
{
	struct fabric_connection *connection = (struct fabric_connection *)base;

	switch (step) {
	case STEP_CREATE_QP:
		return create_endpoint(fabric_hub(base->hub), connection);
	case STEP_QP_INIT:
		return enable_endpoint(connection);
	case STEP_CONNECT:
		return connect_or_accept(connection);
	case STEP_FIRST_MESSAGE:
		if (!base->hub->terms->dials)
			return NULL;
		return status_reason(fi_sendmsg(connection->endpoint,
						&(struct fi_msg){ .context = &connection->scratch },
						FI_COMPLETION | FI_TRANSMIT_COMPLETE));
	case STEP_DISCONNECT:
		return status_reason(fi_shutdown(connection->endpoint, 0));
	case STEP_DESTROY_QP:
		return close_endpoint(connection);
	default:
		return NULL;
	}
}

static void take_message(char *context, const char *reason)
{
	if (context)
		take_awaited((void *)(context - offsetof(struct fabric_connection, scratch)),
			     STEP_FIRST_MESSAGE, reason);
}

/* This and read_event() return how many entries they took. */
static int read_completions(const struct bundle *bundle)
{
	struct fi_cq_entry entries[BUNDLE];
	struct fi_cq_err_entry error = { 0 };
	ssize_t count = bundle->cq ? fi_cq_read(bundle->cq, entries, BUNDLE) : 0;

	for (ssize_t i = 0; i < count; i++)
		take_message(entries[i].op_context, NULL);
	if (count != -FI_EAVAIL || fi_cq_readerr(bundle->cq, &error, 0) < 1)
		return (int)MAX(count, 0);
	take_message(error.op_context, error.err == FI_ECANCELED ? "disconnected" : reason_of(error.err));
	return 1;
}

static void take_request(struct fabric_hub *hub, const struct fi_eq_cm_entry *entry, size_t bytes)
{
	struct connection *connection = hub->base.admit(&hub->base, entry->data, bytes - sizeof *entry);

	if (connection) {
		((struct fabric_connection *)connection)->request = entry->info;
		hub->base.begin(connection);
	} else {
		fi_reject(hub->listener, entry->info->handle, NULL, 0);
		fi_freeinfo(entry->info);
	}
}

static int read_event(struct fabric_hub *hub, const struct bundle *bundle)
{
	union {
		struct fi_eq_cm_entry entry;
		char room[sizeof(struct fi_eq_cm_entry) + EVENT_DATA_BYTES];
	} event;
	struct fi_eq_err_entry error = { 0 };
	uint32_t type;
	ssize_t bytes = fi_eq_read(bundle->eq, &type, &event, sizeof event, 0);

	if (bytes == -FI_EAVAIL && fi_eq_readerr(bundle->eq, &error, 0) > 0) {
		if (bundle->cq && error.fid)
			hub->base.heard(error.fid->context, STEP_CONNECT, reason_of(error.err));
		return 1;
	}
	if (bytes < (ssize_t)sizeof event.entry)
		return 0;
	if (type == FI_CONNREQ) {
		take_request(hub, &event.entry, bytes);
	} else if (type == FI_CONNECTED) {
		take_awaited(event.entry.fid->context, hub->base.terms->dials ? STEP_CONNECT : STEP_ESTABLISH,
			     NULL);
	} else if (type == FI_SHUTDOWN) {
		struct connection *connection = event.entry.fid->context;

		read_completions(bundle);
		hub->base.heard(connection, STEP_DISCONNECT, NULL);
	}
	return 1;
}

static int read_bundles(struct fabric_hub *hub)
{
	int taken = 0;

	for (struct bundle *bundle = hub->bundles; bundle < hub->bundles + hub->bundle_count; bundle++) {
		for (int i = 0; bundle->waiting && i < EVENTS_PER_TURN && read_event(hub, bundle); i++)
			taken++;
		taken += bundle->waiting ? read_completions(bundle) : 0;
	}
	return taken;
}

static int listen_to_hub(struct hub *base, int wait_ms)
{
	struct fabric_hub *hub = fabric_hub(base);
	nfds_t count = 0;

	if (read_bundles(hub) || !wait_ms)
		return 0;
	hub->fds[count++] = (struct pollfd){ base->wake_fd, POLLIN, 0 };
	for (struct bundle *bundle = hub->bundles; bundle < hub->bundles + hub->bundle_count; bundle++) {
		if (!bundle->waiting)
			continue;
		if (fi_trywait(hub->fabric, (struct fid *[]){ &bundle->eq->fid }, 1) ||
		    (bundle->cq && fi_trywait(hub->fabric, (struct fid *[]){ &bundle->cq->fid }, 1)))
			return 0;
		hub->fds[count++] = (struct pollfd){ bundle->eq_fd, POLLIN, 0 };
		hub->fds[count++] = (struct pollfd){ bundle->cq_fd, POLLIN, 0 };
	}
	poll(hub->fds, count, wait_ms);
	read_bundles(hub);
	return 0;
}

static void release(struct connection *connection)
{
	close_endpoint((struct fabric_connection *)connection);
}

static void report(const struct hub *base, json_t *settings, json_t *figures)
{
	(void)figures;
	json_object_set_new(settings, "provider",
			    text_to_json(fabric_hub(base)->info->fabric_attr->prov_name));
}

static void close_hub(struct hub *base)
{
	struct fabric_hub *hub = fabric_hub(base);

	CLOSE(hub->listener);
	for (unsigned i = 0; i < hub->bundle_count; i++) {
		CLOSE(hub->bundles[i].cq);
		CLOSE(hub->bundles[i].eq);
	}
	CLOSE(hub->domain);
	CLOSE(hub->fabric);
	fi_freeinfo(hub->info);
	free(hub->bundles);
	free(hub->fds);
}

const struct connector fabric_connector = {
	.hub_bytes = sizeof(struct fabric_hub),
	.connection_bytes = sizeof(struct fabric_connection),
	.files = count_files,
	.open = open_hub,
	.take = take,
	.listen = listen_to_hub,
	.release = release,
	.report = report,
	.close = close_hub,
};
