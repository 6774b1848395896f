/* SPDX-License-Identifier: BSD-2-Clause */
/* Opens a verbs device, asks what it can do, and takes its asynchronous events. */
#include "transport/verbs/device.h"

#include "transport/verbs/efa.h"
#include "transport/verbs/ports.h"
#include "util/text.h"

#include <fcntl.h>
#include <rdmameter.h>
#include <string.h>

enum { FULL_MEMBER = 0x8000 /* the top bit of a partition key */ };

static bool is_named(struct ibv_device *device, const char *name)
{
	return strcmp(ibv_get_device_name(device), name) == 0;
}

/* @list may be NULL. */
static struct ibv_device *find_device(struct ibv_device **list, const char *name)
{
	while (list && *list && !is_named(*list, name))
		list++;
	return list ? *list : NULL;
}

bool verbs_offers(const char *name)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	bool found = find_device(list, name) != NULL;

	if (list)
		ibv_free_device_list(list);
	return found;
}

int verbs_open_cm_context(struct verbs_device *own, const struct port *port, const char *code,
			  const char *remedy, struct error *err)
{
	own->cm_contexts = rdma_get_devices(NULL);
	if (!own->cm_contexts)
		return fail(err, code, remedy, "rdma_cm cannot list its devices: %m");
	for (struct ibv_context **at = own->cm_contexts; *at; at++)
		if (is_named((*at)->device, port->device))
			own->context = *at;
	return own->context ? 0 : fail(err, code, remedy, "rdma_cm does not offer %s", port->device);
}

void verbs_close_context(struct verbs_device *own)
{
	if (own->pd)
		ibv_dealloc_pd(own->pd);
	if (own->cm_contexts)
		rdma_free_devices(own->cm_contexts);
	else if (own->context)
		ibv_close_device(own->context);
}

static struct ibv_context *kept_context; /* by the last session, under settings.keeps_open */

static int open_context(struct device *device, struct verbs_device *own, struct error *err)
{
	if (kept_context && !uses_cm(device) && device->settings->keeps_open &&
	    is_named(kept_context->device, device->port.device)) {
		own->context = kept_context;
		kept_context = NULL;
		return 0;
	}
	if (uses_cm(device))
		return verbs_open_cm_context(own, &device->port, "no_cm",
					     "load the rdma_ucm module, or leave --cm out", err);
	struct ibv_device **list = ibv_get_device_list(NULL), *found = find_device(list, device->port.device);

	own->context = found ? ibv_open_device(found) : NULL;
	int rc = own->context ? 0 : fail(err, "no_device", NULL, "cannot open %s: %m", device->port.device);

	if (list)
		ibv_free_device_list(list);
	return rc;
}

/* A port can be in a partition both ways, and two limited members cannot talk. So a full member wins. */
static int find_pkey(struct device *device, struct verbs_device *own, int table_length, struct error *err)
{
	uint64_t wanted = device->settings->pkey;
	const struct port *port = &device->port;
	int found = -1;
	__be16 pkey;

	if (device->settings->pkey_index >= (uint32_t)MAX(table_length, 1))
		return fail(err, "no_path", NULL, "%s:%d has only %d partition keys", port->device,
			    port->number, table_length);
	if (wanted == UNSET)
		return 0;
	for (int index = 0; index < table_length; index++) {
		if (ibv_query_pkey(own->context, port->number, index, &pkey))
			return fail(err, "device", NULL, "cannot read the partition keys of %s: %m",
				    port->device);
		if (be16toh(pkey) == (wanted | FULL_MEMBER)) {
			found = index;
			break;
		}
		if (found < 0 && be16toh(pkey) == (wanted & ~FULL_MEMBER))
			found = index;
	}
	if (found < 0)
		return fail(err, "no_path", "--pkey takes the key itself, not its place in the table",
			    "%s:%d is not in partition %#x", port->device, port->number, (unsigned)wanted);
	own->pkey_index = found;
	return 0;
}

static int choose_mtu(struct device *device, struct verbs_device *own, struct error *err)
{
	own->mtu = MIN(device->port.mtu, device->peer.mtu);
	if (given_or(device->settings->mtu, 0) > own->mtu)
		return fail(err, "no_path", "lower --mtu, or raise the MTU of both interfaces",
			    "--mtu %u is more than the ports allow: %d here and %d there",
			    (unsigned)device->settings->mtu, device->port.mtu, device->peer.mtu);
	return 0;
}

int verbs_open_device(struct device *device, struct error *err)
{
	struct verbs_device *own = device->own = calloc(1, sizeof *own);
	bool iwarp = device->port.link == LINK_IWARP;
	struct ibv_port_attr port;

	if (!own)
		return fail_memory(err);
	if (open_context(device, own, err))
		return -1;
	if ((errno = ibv_query_device(own->context, &own->attr)) ||
	    (errno = ibv_query_port(own->context, device->port.number, &port)) ||
	    !(own->pd = ibv_alloc_pd(own->context)))
		return fail(err, "device", NULL, "cannot use %s: %m", device->port.device);
	if (find_pkey(device, own, port.pkey_tbl_len, err) || choose_mtu(device, own, err))
		return -1;
	device->caps = (struct dev_caps){
		.max_message_bytes = port.max_msg_sz ?: MAX_MESSAGE_BYTES, /* MANA states none */
		.datagram_bytes = own->mtu,
		.missing_types =
			1U << QP_SRD | (own->attr.device_cap_flags & IBV_DEVICE_XRC ? 0 : 1U << QP_XRC),
		.pkey_count = MAX(port.pkey_tbl_len, 1),
		.max_queues = own->attr.max_qp,
		.max_depth = own->attr.max_qp_wr,
		.max_completions = own->attr.max_cqe,
		.max_shared_receives = own->attr.max_srq ? own->attr.max_srq_wr : 0,
		.max_entries = own->attr.max_sge,
		.max_read_entries = own->attr.max_sge_rd,
		.max_reads = MIN(own->attr.max_qp_rd_atom, UINT8_MAX),
		.atomics = own->attr.atomic_cap != IBV_ATOMIC_NONE,
		/* iWARP completes a send once TCP has it, has no RNR retry, and only its dialler starts. */
		.immediates = !iwarp,
		.unreliable_types = !iwarp,
		.acknowledges = !iwarp,
		.needs_credits = iwarp,
		.needs_handshake = iwarp,
	};
	if (device->port.link == LINK_EFA && efa_query_caps(own->context, &device->caps, err))
		return -1;
	device->event_fd = own->context->async_fd;
	if (device->event_fd >= 0)
		fcntl(device->event_fd, F_SETFL, O_NONBLOCK);
	return 0;
}

void verbs_describe_device(const struct device *device, struct device_facts *facts)
{
	const struct verbs_device *own = device->own;
	const struct port *port = &device->port;

	TEXT_COPY(facts->transport, "verbs");
	TEXT_COPY(facts->link, link_names[port->link]);
	TEXT_COPY(facts->identity.firmware, own->attr.fw_ver);
	facts->rdma = true;
	facts->port = OPT_COUNT(port->number);
	facts->gid_index = OPT_COUNT(port->gid_index);
	facts->gid = port->gid;
	facts->lid = OPT_COUNT(port->link == LINK_IB ? port->lid : -1);
	facts->mtu = OPT_COUNT(port->mtu);
	facts->line_gbps = port->gbps;
}

int verbs_check_device(struct device *device, struct error *err)
{
	const struct verbs_device *own = device->own;
	struct ibv_async_event event;

	while (ibv_get_async_event(own->context, &event) == 0) {
		enum ibv_event_type type = event.event_type;

		ibv_ack_async_event(&event);
		RDMM_LOG("device", "%s: %s", device->port.device, ibv_event_type_str(type));
		/* A port that goes down may come back, and a broken QP's completions say more. */
		if (type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_QP_REQ_ERR ||
		    type == IBV_EVENT_QP_ACCESS_ERR || type == IBV_EVENT_SRQ_ERR ||
		    type == IBV_EVENT_DEVICE_FATAL)
			return fail(err, "device", "look in the kernel log", "%s reported: %s",
				    device->port.device, ibv_event_type_str(type));
	}
	return 0;
}

void verbs_explain(struct device *device, char *text, size_t room)
{
	const struct verbs_device *own = device->own;
	struct ibv_port_attr attr;

	if (ibv_query_port(own->context, device->port.number, &attr) == 0)
		TEXT_COPY(device->port.state, port_state_name(attr.state));
	text_append(text, room, "; the path is from ");
	port_describe(&device->port, text, room);
	text_append(text, room, " to ");
	port_describe(&device->peer, text, room);
}

void verbs_close_device(struct device *device)
{
	struct verbs_device *own = device->own;

	if (own && device->settings->keeps_open && !own->cm_contexts && !kept_context) {
		kept_context = own->context;
		own->context = NULL;
	}
	if (own)
		verbs_close_context(own);
	free(own);
}
