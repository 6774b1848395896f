/* SPDX-License-Identifier: BSD-2-Clause */
/* The connector for libfabric's connected endpoints. */
#include "transport/connector.h"
#include "transport/ofi/ofi.h"
#include "util/text.h"

#include <poll.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>

enum { GROUP_SIZE = 256, FILES_PER_GROUP = 6, EVENTS_PER_TURN = 64, EVENT_DATA_BYTES = 256 };

/*
 * A provider may visit every endpoint of a queue each time that it is read. So endpoints have their
 * queues in small groups, and only a group that is waiting for something is read.
 */
struct ep_group {
	struct fid_eq *eq;
	struct fid_cq *cq; /* NULL for the listener's */
	int eq_fd, cq_fd;
	unsigned waiting;
};

struct ofi_ctx {
	struct conn_ctx base;
	struct ofi_domain domain;
	struct fid_pep *listener;
	struct ep_group *groups; /* the listener's is the first */
	unsigned group_count;
	struct pollfd *fds;
};

struct ofi_connection {
	struct connection base;
	struct fi_context2 scratch; /* the provider's, for the message */
	struct fid_ep *endpoint;
	struct fi_info *request; /* at the accepting end, until there is an endpoint */
	unsigned waiting;	 /* for how many of two things: to be connected, and the message */
};

static struct ofi_ctx *ofi_ctx(const struct conn_ctx *ctx)
{
	return (struct ofi_ctx *)ctx;
}

static struct ep_group *group_of(const struct ofi_connection *connection)
{
	return &ofi_ctx(connection->base.ctx)->groups[1 + connection->base.index / GROUP_SIZE];
}

static const char *status_reason(ssize_t status)
{
	return status ? reason_of((int)-status) : NULL;
}

static uint64_t count_files(const struct conn_params *params)
{
	return params->count + FILES_PER_GROUP * (params->count / GROUP_SIZE + 2 * (uint64_t)params->threads);
}

static int check(const struct ofi_ctx *ctx, int status)
{
	return ofi_check(&ctx->domain, status, "prepare for connections");
}

static int open_group(struct ofi_ctx *ctx, struct ep_group *group)
{
	struct fi_eq_attr attr = { .wait_obj = FI_WAIT_FD };

	group->cq_fd = -1;
	if (check(ctx, fi_eq_open(ctx->domain.fabric, &attr, &group->eq, NULL)) ||
	    check(ctx, fi_control(&group->eq->fid, FI_GETWAIT, &group->eq_fd)))
		return -1;
	return group == ctx->groups ? 0 : ofi_cq_open(&ctx->domain, GROUP_SIZE, &group->cq, &group->cq_fd);
}

static int start_listening(struct ofi_ctx *ctx)
{
	struct sockaddr_in6 address = { 0 }; /* either family fits, with the port in the same place */

	if (check(ctx, fi_passive_ep(ctx->domain.fabric, ctx->domain.info, &ctx->listener, NULL)) ||
	    check(ctx, fi_pep_bind(ctx->listener, &ctx->groups->eq->fid, 0)))
		return -1;
	fi_control(&ctx->listener->fid, FI_BACKLOG, &(int){ MAX_QUEUES });
	if (check(ctx, fi_listen(ctx->listener)) ||
	    check(ctx, fi_getname(&ctx->listener->fid, &address, &(size_t){ sizeof address })))
		return -1;
	ctx->base.ours->cm_port = be16toh(address.sin6_port);
	ctx->groups->waiting = 1;
	return 0;
}

static const struct conn_steps client_steps = {
	6,
	{ STEP_CREATE_QP, STEP_QP_INIT, STEP_CONNECT, STEP_FIRST_MESSAGE, STEP_DISCONNECT, STEP_DESTROY_QP },
	.awaited = 1U << STEP_CONNECT | 1U << STEP_FIRST_MESSAGE,
};

static const struct conn_steps server_steps = {
	7,
	{ STEP_CREATE_QP, STEP_QP_INIT, STEP_CONNECT, STEP_ESTABLISH, STEP_FIRST_MESSAGE, STEP_DISCONNECT,
	  STEP_DESTROY_QP },
	.awaited = 1U << STEP_ESTABLISH | 1U << STEP_FIRST_MESSAGE,
};

static int open_ctx(struct conn_ctx *base)
{
	struct ofi_ctx *ctx = ofi_ctx(base);
	unsigned groups = 1 + howmany(base->count, GROUP_SIZE);

	base->sequence = base->params->dials ? client_steps : server_steps;
	if (ofi_domain_open(&ctx->domain, ofi_find_connected(base->params->device, &base->error),
			    &base->error))
		return -1;
	ctx->groups = calloc(groups, sizeof *ctx->groups);
	ctx->fds = calloc(2 * groups + 1, sizeof *ctx->fds);
	if (!ctx->groups || !ctx->fds)
		return fail_memory(&base->error);
	while (ctx->group_count < groups)
		if (open_group(ctx, &ctx->groups[ctx->group_count++]))
			return -1;
	return base->params->dials ? 0 : start_listening(ctx);
}

static void set_waiting(struct ofi_connection *connection, unsigned waiting)
{
	group_of(connection)->waiting += waiting - connection->waiting;
	connection->waiting = waiting;
}

static void on_awaited(struct ofi_connection *connection, enum step step, const char *reason)
{
	set_waiting(connection, MAX(connection->waiting, 1) - 1);
	connection->base.ctx->on_event(&connection->base, step, reason);
}

static const char *create_endpoint(struct ofi_ctx *ctx, struct ofi_connection *connection)
{
	struct fi_info *info = connection->request ?: ctx->domain.info;

	/* Some providers resolve the peer's address as the endpoint is made. */
	if (!connection->request && !info->dest_addr) {
		info->dest_addr = malloc(sizeof(struct sockaddr_storage));
		if (!info->dest_addr)
			return reason_of(FI_ENOMEM);
		*(struct sockaddr_storage *)info->dest_addr = conn_destination(&ctx->base);
		info->dest_addrlen = info->src_addrlen;
	}
	info->tx_attr->size = ctx->domain.info->tx_attr->size;
	info->rx_attr->size = ctx->domain.info->rx_attr->size;
	return status_reason(ofi_ep_open(&ctx->domain, info, &connection->endpoint, connection));
}

static const char *enable_endpoint(struct ofi_connection *connection)
{
	const struct ep_group *group = group_of(connection);
	ssize_t status = ofi_ep_enable(connection->endpoint, &group->eq->fid, group->cq);

	if (!status && !connection->base.ctx->params->dials)
		status = fi_recvmsg(connection->endpoint, &(struct fi_msg){ .context = &connection->scratch },
				    FI_COMPLETION);
	return status_reason(status);
}

static const char *connect_or_accept(struct ofi_connection *connection)
{
	struct conn_private_data private_data = connection_private_data(&connection->base);
	const void *to = ofi_ctx(connection->base.ctx)->domain.info->dest_addr;

	set_waiting(connection, 2);
	return status_reason(
		connection->base.ctx->params->dials
			? fi_connect(connection->endpoint, to, &private_data, sizeof private_data)
			: fi_accept(connection->endpoint, NULL, 0));
}

static const char *close_endpoint(struct ofi_connection *connection)
{
	struct fid_ep *endpoint = connection->endpoint;

	if (connection->request && !endpoint)
		fi_reject(ofi_ctx(connection->base.ctx)->listener, connection->request->handle, NULL, 0);
	fi_freeinfo(connection->request);
	connection->request = NULL;
	connection->endpoint = NULL;
	set_waiting(connection, 0);
	return endpoint ? status_reason(fi_close(&endpoint->fid)) : NULL;
}

static const char *start_step(struct connection *base, enum step step)
{
	struct ofi_connection *connection = (struct ofi_connection *)base;

	switch (step) {
	case STEP_CREATE_QP:
		return create_endpoint(ofi_ctx(base->ctx), connection);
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
		on_awaited((void *)(context - offsetof(struct ofi_connection, scratch)), STEP_FIRST_MESSAGE,
			   reason);
}

/* This and read_event() return how many entries they took. */
static int read_completions(const struct ep_group *group)
{
	struct fi_cq_data_entry entries[GROUP_SIZE];
	struct fi_cq_err_entry error = { 0 };
	ssize_t count = group->cq ? fi_cq_read(group->cq, entries, GROUP_SIZE) : 0;

	for (ssize_t i = 0; i < count; i++)
		take_message(entries[i].op_context, NULL);
	if (count != -FI_EAVAIL || fi_cq_readerr(group->cq, &error, 0) < 1)
		return (int)MAX(count, 0);
	take_message(error.op_context, error.err == FI_ECANCELED ? "disconnected" : reason_of(error.err));
	return 1;
}

static void take_request(struct ofi_ctx *ctx, const struct fi_eq_cm_entry *entry, size_t bytes)
{
	struct connection *connection = ctx->base.admit(&ctx->base, entry->data, bytes - sizeof *entry);

	if (connection) {
		((struct ofi_connection *)connection)->request = entry->info;
		ctx->base.begin(connection);
	} else {
		fi_reject(ctx->listener, entry->info->handle, NULL, 0);
		fi_freeinfo(entry->info);
	}
}

static int read_event(struct ofi_ctx *ctx, const struct ep_group *group)
{
	union {
		struct fi_eq_cm_entry entry;
		char room[sizeof(struct fi_eq_cm_entry) + EVENT_DATA_BYTES];
	} event;
	struct fi_eq_err_entry error = { 0 };
	uint32_t type;
	ssize_t bytes = fi_eq_read(group->eq, &type, &event, sizeof event, 0);

	if (bytes == -FI_EAVAIL && fi_eq_readerr(group->eq, &error, 0) > 0) {
		if (group->cq && error.fid)
			ctx->base.on_event(error.fid->context, STEP_CONNECT, reason_of(error.err));
		return 1;
	}
	if (bytes < (ssize_t)sizeof event.entry)
		return 0;
	if (type == FI_CONNREQ) {
		take_request(ctx, &event.entry, bytes);
	} else if (type == FI_CONNECTED) {
		on_awaited(event.entry.fid->context, ctx->base.params->dials ? STEP_CONNECT : STEP_ESTABLISH,
			   NULL);
	} else if (type == FI_SHUTDOWN) {
		struct connection *connection = event.entry.fid->context;

		read_completions(group); /* this may close the endpoint */
		ctx->base.on_event(connection, STEP_DISCONNECT, NULL);
	}
	return 1;
}

static int read_groups(struct ofi_ctx *ctx)
{
	int taken = 0;

	for (struct ep_group *group = ctx->groups; group < ctx->groups + ctx->group_count; group++) {
		for (int i = 0; group->waiting && i < EVENTS_PER_TURN && read_event(ctx, group); i++)
			taken++;
		taken += group->waiting ? read_completions(group) : 0;
	}
	return taken;
}

static int wait_events(struct conn_ctx *base, int wait_ms)
{
	struct ofi_ctx *ctx = ofi_ctx(base);
	nfds_t count = 0;

	if (read_groups(ctx) || !wait_ms)
		return 0;
	ctx->fds[count++] = (struct pollfd){ base->wake_fd, POLLIN, 0 };
	for (struct ep_group *group = ctx->groups; group < ctx->groups + ctx->group_count; group++) {
		if (!group->waiting)
			continue;
		if (fi_trywait(ctx->domain.fabric, (struct fid *[]){ &group->eq->fid }, 1) ||
		    (group->cq && fi_trywait(ctx->domain.fabric, (struct fid *[]){ &group->cq->fid }, 1)))
			return 0;
		ctx->fds[count++] = (struct pollfd){ group->eq_fd, POLLIN, 0 };
		ctx->fds[count++] = (struct pollfd){ group->cq_fd, POLLIN, 0 };
	}
	poll(ctx->fds, count, wait_ms);
	read_groups(ctx);
	return 0;
}

static void release(struct connection *connection)
{
	close_endpoint((struct ofi_connection *)connection);
}

static void report(const struct conn_ctx *base, struct conn_facts *facts)
{
	TEXT_COPY(facts->provider, ofi_ctx(base)->domain.info->fabric_attr->prov_name);
}

static void close_ctx(struct conn_ctx *base)
{
	struct ofi_ctx *ctx = ofi_ctx(base);

	CLOSE(ctx->listener);
	for (unsigned i = 0; i < ctx->group_count; i++) {
		CLOSE(ctx->groups[i].cq);
		CLOSE(ctx->groups[i].eq);
	}
	ofi_domain_close(&ctx->domain);
	free(ctx->groups);
	free(ctx->fds);
}

const struct connector ofi_connector = {
	.ctx_bytes = sizeof(struct ofi_ctx),
	.connection_bytes = sizeof(struct ofi_connection),
	.files = count_files,
	.open = open_ctx,
	.start_step = start_step,
	.wait_events = wait_events,
	.release = release,
	.report = report,
	.close = close_ctx,
};
