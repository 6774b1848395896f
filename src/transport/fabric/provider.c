/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks libfabric for a provider that can do what a flow needs. */
#include "model/path.h"
#include "model/text.h"
#include "transport/fabric/fabric.h"

#include <ctype.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_software(const char *provider)
{
	static const char *const software[] = { "shm", "sm2", "tcp", "net", "udp", "sockets", NULL };
	char core[32];

	snprintf(core, sizeof core, "%.*s", (int)strcspn(provider, ";/"), provider);
	return text_find(software, core) >= 0;
}

/*
 * We use no more than 1.17 has, whatever the headers' version. But for a caller older than 1.18, efa
 * makes reads and writes out of sends on some adapters that can do them.
 */
static int get_info(const struct fi_info *hints, struct fi_info **found)
{
	return fi_getinfo(MIN(fi_version(), FI_VERSION(1, 18)), NULL, NULL, 0, hints, found);
}

static struct fi_info *new_hints(const struct port *port)
{
	const char *name = device_provider(port->device), *domain = strchr(name, '/');
	struct fi_info *hints = fi_allocinfo();

	if (!hints)
		return NULL;
	hints->fabric_attr->prov_name = strndup(name, strcspn(name, "/"));
	hints->domain_attr->name = domain ? strdup(domain + 1) : NULL;
	hints->ep_attr->type = FI_EP_RDM;
	/* Without this, efa would join two ends on one host through shared memory, and not the adapter. */
	hints->caps = FI_MSG | (is_software(name) ? 0 : FI_REMOTE_COMM);
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
	return hints;
}

/*
 * An IP provider is given our address, so that it listens nowhere else. Any other refuses the
 * address format and is asked again without; shm would take the address as its region's name.
 */
static struct fi_info *ask(struct fi_info *hints, const struct device *device)
{
	struct fi_info *found = NULL;
	struct sockaddr_storage source;

	hints->addr_format = ip_is_v4(&device->port.address) ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
	hints->src_addrlen = ip_to_socket(&device->port.address, 0, device->port.interface, &source);
	hints->src_addr = &source;
	int rc = get_info(hints, &found);

	hints->addr_format = FI_FORMAT_UNSPEC;
	hints->src_addrlen = 0;
	hints->src_addr = NULL;
	if (rc && !device->settings->interface)
		rc = get_info(hints, &found);
	return rc ? NULL : found;
}

/* A provider may list a fast variant for small messages first, as efa does. */
static struct fi_info *ask_for_size(struct fi_info *hints, const struct device *device, uint64_t bytes)
{
	struct fi_info *all = ask(hints, device), *fit = all;

	while (fit && fit->ep_attr->max_msg_size < bytes)
		fit = fit->next;
	fit = fit ? fi_dupinfo(fit) : NULL;
	fi_freeinfo(all);
	return fit;
}

static uint64_t order_needed(const struct shape *shape)
{
	return FI_ORDER_SAS | (shape->op == OP_WRITE || shape->op == OP_WRITE_IMM ? FI_ORDER_SAW : 0);
}

bool provider_keeps_order(const struct fi_info *info, const struct shape *shape)
{
	return (info->tx_attr->msg_order & order_needed(shape)) == order_needed(shape);
}

/*
 * A note must not overtake the messages before it. A provider that cannot promise that is asked
 * instead to complete each message only once it is delivered.
 */
static struct fi_info *ask_for_flow(struct fi_info *hints, const struct device *device,
				    const struct shape *shape)
{
	if (!op_is_send(shape->op))
		hints->caps |= op_is_atomic(shape->op) ? FI_ATOMIC : FI_RMA;
	if (op_fetches(shape->op))
		return ask_for_size(hints, device, shape->largest_bytes);
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = order_needed(shape);
	struct fi_info *found = ask_for_size(hints, device, shape->largest_bytes);

	if (found)
		return found;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = 0;
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	return ask_for_size(hints, device, shape->largest_bytes);
}

struct fi_info *provider_find(const struct device *device, const struct shape *shape, struct error *err)
{
	struct fi_info *hints = new_hints(&device->port), *found = NULL;

	if (hints)
		found = shape ? ask_for_flow(hints, device, shape) : ask(hints, device);
	fi_freeinfo(hints);
	if (!found && shape)
		error_set(err, "unsupported", NULL, "%s does not offer this operation", device->port.device);
	else if (!found)
		error_set(err, "no_provider",
			  "'fi_info -t FI_EP_RDM' lists the providers and domains that would do",
			  "libfabric has no %s with reliable endpoints here", device->port.device);
	return found;
}

struct fi_info *provider_find_connected(const struct device *device, struct error *err)
{
	struct port port = device->port;

	if (!device_provider(port.device))
		snprintf(port.device, sizeof port.device, "fi:verbs/%s", device->port.device);
	struct fi_info *hints = new_hints(&port), *found = NULL;

	if (hints) {
		hints->ep_attr->type = FI_EP_MSG;
		hints->mode |= FI_RX_CQ_DATA;
		hints->tx_attr->size = hints->rx_attr->size = 1;
		found = ask(hints, device);
	}
	fi_freeinfo(hints);
	if (found && (found->addr_format == FI_SOCKADDR_IN || found->addr_format == FI_SOCKADDR_IN6)) {
		struct in6_addr source = found->src_addr ? ip_from_socket(found->src_addr) : in6addr_any;

		if (ip_is_set(&source) && ip_equal(&source, &port.address))
			return found;
	}
	fi_freeinfo(found);
	error_set(err, "unsupported", NULL, "%s has no connected endpoints on this port", port.device);
	return NULL;
}

int fabric_open_device(struct device *device, struct error *err)
{
	const struct fi_info *info = device->own = provider_find(device, NULL, err);

	if (!info)
		return -1;
	/* Queues that are too short push back, so their lengths are no limit; atomics are asked for per flow.
	 */
	device->can = (struct abilities){
		.max_queues = MAX_QUEUES,
		.max_depth = INT32_MAX,
		.max_completions = INT32_MAX,
		.atomics = true,
		.immediates = info->domain_attr->cq_data_size >= sizeof(uint32_t),
		.signals_all = true,
		.needs_progress = true,
		.needs_greeting = true,
	};
	for (; info; info = info->next)
		device->can.max_message_bytes =
			MAX(device->can.max_message_bytes, info->ep_attr->max_msg_size);
	return 0;
}

/* Any first call starts every provider, and an adapter that was opened before a fork is no use after it. */
void fabric_start_for_children(const char *device)
{
	struct fi_param *params;

	if (is_software(device_provider(device)) && fi_getparams(&params, &(int){ 0 }) == 0)
		fi_freeparams(params);
}

void fabric_describe_device(const struct device *device, json_t *end)
{
	const struct fi_info *info = device->own;
	const char *provider = info->fabric_attr->prov_name;
	char version[32];

	snprintf(version, sizeof version, "libfabric %u.%u", FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
	json_object_update_new(end,
			       json_pack("{ss sb so so ss}", "transport", "libfabric", "rdma",
					 !is_software(provider), "provider", text_to_json(provider), "domain",
					 text_to_json(info->domain_attr->name), "library", version));
	if (info->addr_format == FI_SOCKADDR_IN || info->addr_format == FI_SOCKADDR_IN6) {
		struct in6_addr used = ip_from_socket(info->src_addr);

		json_object_set_new(end, "address", text_to_json(ip_show(&used).text));
		if (ip_equal(&used, &device->port.address))
			return;
	} else {
		json_object_set_new(end, "address", json_null());
	}
	json_object_set_new(end, "interface", json_null());
}

void fabric_close_device(struct device *device)
{
	fi_freeinfo(device->own);
	device->own = NULL;
}
