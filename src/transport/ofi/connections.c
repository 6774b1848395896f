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

struct fabric_ctx {
	struct conn_ctx base;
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

static struct fabric_ctx *fabric_ctx(const struct conn_ctx *ctx)
{
	return (struct fabric_ctx *)ctx;
}

static struct bundle *bundle_of(const struct fabric_connection *connection)
{
	return &fabric_ctx(connection->base.ctx)->bundles[1 + connection->base.index / BUNDLE];
}

static const char *status_reason(ssize_t status)
{
	return status ? reason_of((int)-status) : NULL;
}

static uint64_t count_files(const struct conn_params *params)
{
	return params->count + FILES_PER_BUNDLE * (params->count / BUNDLE + 2 * (uint64_t)params->threads);
}

static int open_bundle(struct fabric_ctx *ctx, struct bundle *bundle)
{
	struct fi_cq_attr attr = { .size = BUNDLE, .format = FI_CQ_FORMAT_CONTEXT, .wait_obj = FI_WAIT_FD };
	int status =
		fi_eq_open(ctx->fabric, &(struct fi_eq_attr){ .wait_obj = FI_WAIT_FD }, &bundle->eq, NULL);

	bundle->cq_fd = -1;
	status = status ?: fi_control(&bundle->eq->fid, FI_GETWAIT, &bundle->eq_fd);
	if (status || bundle == ctx->bundles)
		return status;
	status = fi_cq_open(ctx->domain, &attr, &bundle->cq, NULL);
	return status ?: fi_control(&bundle->cq->fid, FI_GETWAIT, &bundle->cq_fd);
}

static int start_listening(struct fabric_ctx *ctx)
{
	struct sockaddr_in6 address = { 0 }; /* either family fits, with the port in the same place */
	int status = fi_passive_ep(ctx->fabric, ctx->info, &ctx->listener, NULL);

	status = status ?: fi_pep_bind(ctx->listener, &ctx->bundles->eq->fid, 0);
	if (!status)
		fi_control(&ctx->listener->fid, FI_BACKLOG, &(int){ MAX_QUEUES });
	status = status ?: fi_listen(ctx->listener);
	status = status ?: fi_getname(&ctx->listener->fid, &address, &(size_t){ sizeof address });
	ctx->base.ours->cm_port = be16toh(address.sin6_port);
	ctx->bundles->waiting = 1;
	return status;
}

static void plot_sequence(struct conn_steps *sequence, bool dials)
{
	conn_steps_add(sequence, STEP_CREATE_QP, false);
	conn_steps_add(sequence, STEP_QP_INIT, false);
	conn_steps_add(sequence, STEP_CONNECT, dials);
	if (!dials)
		conn_steps_add(sequence, STEP_ESTABLISH, true);
	conn_steps_add(sequence, STEP_FIRST_MESSAGE, true);
	conn_steps_add(sequence, STEP_DISCONNECT, false);
	conn_steps_add(sequence, STEP_DESTROY_QP, false);
}

static int open_ctx(struct conn_ctx *base)
{
	struct fabric_ctx *ctx = fabric_ctx(base);
	unsigned bundles = 1 + howmany(base->count, BUNDLE);

	plot_sequence(&base->sequence, base->params->dials);
	ctx->info = provider_find_connected(base->params->device, &base->error);
	if (!ctx->info)
		return -1;
	ctx->bundles = calloc(bundles, sizeof *ctx->bundles);
	ctx->fds = calloc(2 * bundles + 1, sizeof *ctx->fds);
	if (!ctx->bundles || !ctx->fds)
		return fail_memory(&base->error);
	int status = fi_fabric(ctx->info->fabric_attr, &ctx->fabric, NULL);

	status = status ?: fi_domain(ctx->fabric, ctx->info, &ctx->domain, NULL);
	while (!status && ctx->bundle_count < bundles)
		status = open_bundle(ctx, &ctx->bundles[ctx->bundle_count++]);
	if (!status && !base->params->dials)
		status = start_listening(ctx);
	return fabric_check(ctx->info, status, "prepare for connections", &base->error);
}

static void set_waiting(struct fabric_connection *connection, unsigned waiting)
{
	bundle_of(connection)->waiting += waiting - connection->waiting;
	connection->waiting = waiting;
}

static void take_awaited(struct fabric_connection *connection, enum step step, const char *reason)
{
	set_waiting(connection, MAX(connection->waiting, 1) - 1);
	connection->base.ctx->heard(&connection->base, step, reason);
}

/* Some providers resolve the peer's address as the endpoint is made. */
static bool aim(struct fabric_ctx *ctx)
{
	struct sockaddr_storage to = conn_destination(&ctx->base);

	ctx->info->dest_addr = malloc(sizeof to);
	if (!ctx->info->dest_addr)
		return false;
	memcpy(ctx->info->dest_addr, &to, sizeof to);
	ctx->info->dest_addrlen = ctx->info->src_addrlen;
	return true;
}

static const char *create_endpoint(struct fabric_ctx *ctx, struct fabric_connection *connection)
{
	struct fi_info *info = connection->request ?: ctx->info;

	if (!connection->request && !info->dest_addr && !aim(ctx))
		return reason_of(FI_ENOMEM);
	info->tx_attr->size = ctx->info->tx_attr->size;
	info->rx_attr->size = ctx->info->rx_attr->size;
	int status = fi_endpoint(ctx->domain, info, &connection->endpoint, connection);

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
	if (!status && !connection->base.ctx->params->dials)
		status = fi_recvmsg(endpoint, &(struct fi_msg){ .context = &connection->scratch },
				    FI_COMPLETION);
	return status_reason(status);
}

static const char *connect_or_accept(struct fabric_connection *connection)
{
	struct conn_private_data private_data = connection_private_data(&connection->base);
	const void *to = fabric_ctx(connection->base.ctx)->info->dest_addr;

	set_waiting(connection, 2);
	return status_reason(
		connection->base.ctx->params->dials
			? fi_connect(connection->endpoint, to, &private_data, sizeof private_data)
			: fi_accept(connection->endpoint, NULL, 0));
}

static const char *close_endpoint(struct fabric_connection *connection)
{
	struct fid_ep *endpoint = connection->endpoint;

	if (connection->request && !endpoint)
		fi_reject(fabric_ctx(connection->base.ctx)->listener, connection->request->handle, NULL, 0);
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
		return create_endpoint(fabric_ctx(base->ctx), connection);
	case STEP_QP_INIT:
		return enable_endpoint(connection);
	case STEP_CONNECT:
		return connect_or_accept(connection);
	case STEP_FIRST_MESSAGE:
		if (!base->ctx->params->dials)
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

static void take_request(struct fabric_ctx *ctx, const struct fi_eq_cm_entry *entry, size_t bytes)
{
	struct connection *connection = ctx->base.admit(&ctx->base, entry->data, bytes - sizeof *entry);

	if (connection) {
		((struct fabric_connection *)connection)->request = entry->info;
		ctx->base.begin(connection);
	} else {
		fi_reject(ctx->listener, entry->info->handle, NULL, 0);
		fi_freeinfo(entry->info);
	}
}

static int read_event(struct fabric_ctx *ctx, const struct bundle *bundle)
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
			ctx->base.heard(error.fid->context, STEP_CONNECT, reason_of(error.err));
		return 1;
	}
	if (bytes < (ssize_t)sizeof event.entry)
		return 0;
	if (type == FI_CONNREQ) {
		take_request(ctx, &event.entry, bytes);
	} else if (type == FI_CONNECTED) {
		take_awaited(event.entry.fid->context,
			     ctx->base.params->dials ? STEP_CONNECT : STEP_ESTABLISH, NULL);
	} else if (type == FI_SHUTDOWN) {
		struct connection *connection = event.entry.fid->context;

		read_completions(bundle);
		ctx->base.heard(connection, STEP_DISCONNECT, NULL);
	}
	return 1;
}

static int read_bundles(struct fabric_ctx *ctx)
{
	int taken = 0;

	for (struct bundle *bundle = ctx->bundles; bundle < ctx->bundles + ctx->bundle_count; bundle++) {
		for (int i = 0; bundle->waiting && i < EVENTS_PER_TURN && read_event(ctx, bundle); i++)
			taken++;
		taken += bundle->waiting ? read_completions(bundle) : 0;
	}
	return taken;
}

static int listen_to_ctx(struct conn_ctx *base, int wait_ms)
{
	struct fabric_ctx *ctx = fabric_ctx(base);
	nfds_t count = 0;

	if (read_bundles(ctx) || !wait_ms)
		return 0;
	ctx->fds[count++] = (struct pollfd){ base->wake_fd, POLLIN, 0 };
	for (struct bundle *bundle = ctx->bundles; bundle < ctx->bundles + ctx->bundle_count; bundle++) {
		if (!bundle->waiting)
			continue;
		if (fi_trywait(ctx->fabric, (struct fid *[]){ &bundle->eq->fid }, 1) ||
		    (bundle->cq && fi_trywait(ctx->fabric, (struct fid *[]){ &bundle->cq->fid }, 1)))
			return 0;
		ctx->fds[count++] = (struct pollfd){ bundle->eq_fd, POLLIN, 0 };
		ctx->fds[count++] = (struct pollfd){ bundle->cq_fd, POLLIN, 0 };
	}
	poll(ctx->fds, count, wait_ms);
	read_bundles(ctx);
	return 0;
}

static void release(struct connection *connection)
{
	close_endpoint((struct fabric_connection *)connection);
}

static void report(const struct conn_ctx *base, json_t *settings, json_t *figures)
{
	(void)figures;
	json_object_set_new(settings, "provider",
			    text_to_json(fabric_ctx(base)->info->fabric_attr->prov_name));
}

static void close_ctx(struct conn_ctx *base)
{
	struct fabric_ctx *ctx = fabric_ctx(base);

	CLOSE(ctx->listener);
	for (unsigned i = 0; i < ctx->bundle_count; i++) {
		CLOSE(ctx->bundles[i].cq);
		CLOSE(ctx->bundles[i].eq);
	}
	CLOSE(ctx->domain);
	CLOSE(ctx->fabric);
	fi_freeinfo(ctx->info);
	free(ctx->bundles);
	free(ctx->fds);
}

const struct connector fabric_connector = {
	.ctx_bytes = sizeof(struct fabric_ctx),
	.connection_bytes = sizeof(struct fabric_connection),
	.files = count_files,
	.open = open_ctx,
	.take = take,
	.listen = listen_to_ctx,
	.release = release,
	.report = report,
	.close = close_ctx,
};
