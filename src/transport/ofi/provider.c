/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks libfabric for a provider that can do what a flow needs. */
#include "host/path.h"
#include "transport/ofi/ofi.h"
#include "util/text.h"

#include <string.h>

/* The length of "tcp" in "tcp;ofi_rxm" or "tcp/lo". */
static size_t core_length(const char *provider)
{
	return strcspn(provider, ";/");
}

bool ofi_same_core(const char *a, const char *b)
{
	return core_length(a) == core_length(b) && strncasecmp(a, b, core_length(a)) == 0;
}

bool ofi_provider_is(const struct fi_info *info, const char *provider)
{
	return ofi_same_core(info->fabric_attr->prov_name, provider);
}

bool ofi_has_ip(const struct fi_info *info)
{
	return info->addr_format == FI_SOCKADDR_IN || info->addr_format == FI_SOCKADDR_IN6;
}

bool ofi_is_software(const char *provider)
{
	static const char *const software[] = { "shm", "sm2", "tcp", "net", "udp", "sockets", NULL };

	return text_find(software, FORMAT("%.*s", (int)core_length(provider), provider)) >= 0;
}

static void fill_hints(struct fi_info *hints, const struct port *port, const struct ofi_needs *needs)
{
	const char *name = device_provider(port->device) ?: "verbs", *provider = needs->provider ?: name;
	const char *slash = strchr(name, '/'), *domain = slash ? slash + 1 : NULL;

	if (!device_provider(port->device))
		domain = port->device;
	hints->fabric_attr->prov_name = strndup(provider, strcspn(provider, "/"));
	hints->fabric_attr->name = needs->fabric ? strdup(needs->fabric) : NULL;
	hints->domain_attr->name = domain ? strdup(domain) : NULL;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
	if (needs->caps & FI_HMEM)
		hints->domain_attr->mr_mode |= FI_MR_HMEM;
	hints->ep_attr->type = needs->connected ? FI_EP_MSG : FI_EP_RDM;
	/* Without FI_REMOTE_COMM, efa would join two ends on one host through shared memory. */
	hints->caps = FI_MSG | needs->caps | (ofi_is_software(name) ? 0 : FI_REMOTE_COMM);
	hints->mode = FI_CONTEXT | FI_CONTEXT2 | needs->mode;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = needs->order;
	hints->tx_attr->size = hints->rx_attr->size = needs->connected ? 1 : 0;
	hints->tx_attr->op_flags = needs->op_flags;
}

/*
 * We use no more than 1.17 has, whatever the headers' version. But for a caller older than 1.18, efa
 * makes reads and writes out of sends on some adapters that can do them.
 */
static struct fi_info *ask(const struct port *port, const struct ofi_needs *needs, bool with_address)
{
	struct fi_info *hints = fi_allocinfo(), *found;
	struct sockaddr_storage source;

	if (!hints)
		return NULL;
	fill_hints(hints, port, needs);
	if (with_address) {
		hints->addr_format = ip_is_v4(&port->address) ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
		hints->src_addrlen = ip_to_socket(&port->address, 0, port->interface, &source);
		hints->src_addr = &source;
	}
	int status = fi_getinfo(MIN(fi_version(), FI_VERSION(1, 18)), NULL, NULL, 0, hints, &found);

	hints->src_addr = NULL; /* not for fi_freeinfo() to free */
	fi_freeinfo(hints);
	return status ? NULL : found;
}

/*
 * An IP provider is given our address, so that it listens nowhere else. Any other refuses the
 * address format and is asked again without; shm would take the address as its region's name.
 */
struct fi_info *ofi_get_info(const struct device *device, const struct ofi_needs *needs)
{
	struct fi_info *found = ip_is_set(&device->port.address) ? ask(&device->port, needs, true) : NULL;

	if (found)
		return found;
	found = ask(&device->port, needs, false);
	if (!found || !device->settings->interface || !ofi_has_ip(found))
		return found;
	fi_freeinfo(found); /* it is on another interface */
	return NULL;
}

/* Older versions of opx do not name the adapter. */
static bool is_on_adapter(const struct fi_info *info, const char *adapter)
{
	const struct fi_device_attr *nic = info->nic ? info->nic->device_attr : NULL;

	return !*adapter || !nic || !nic->name || strcmp(nic->name, adapter) == 0;
}

/* efa lists a fast variant for small messages first. */
const struct fi_info *ofi_first_fit(const struct fi_info *info, const struct port *port, uint64_t bytes)
{
	while (info && (info->ep_attr->max_msg_size < bytes || !is_on_adapter(info, port->adapter)))
		info = info->next;
	return info;
}

static struct fi_info *ask_for_size(const struct device *device, const struct ofi_needs *needs,
				    uint64_t bytes)
{
	struct fi_info *all = ofi_get_info(device, needs);
	const struct fi_info *fit = ofi_first_fit(all, &device->port, bytes);
	struct fi_info *copy = fit ? fi_dupinfo(fit) : NULL;

	fi_freeinfo(all);
	return copy;
}

/* The far end may have host memory, so only the very variant that it will choose can talk to it. */
static struct fi_info *ask_for_gpu(const struct device *device, struct ofi_needs needs, struct fi_info *plain,
				   uint64_t bytes)
{
	needs.caps |= FI_HMEM;
	needs.provider = plain->fabric_attr->prov_name;
	needs.fabric = plain->fabric_attr->name;
	struct fi_info *found = ask_for_size(device, &needs, bytes);

	if (found && strcmp(found->fabric_attr->prov_name, needs.provider) != 0) {
		fi_freeinfo(found);
		found = NULL;
	}
	fi_freeinfo(plain);
	return found;
}

static uint64_t order_needed(const struct test_config *cfg)
{
	return cfg->op == OP_WRITE || cfg->op == OP_WRITE_IMM ? FI_ORDER_SAS | FI_ORDER_SAW : FI_ORDER_SAS;
}

bool ofi_provider_keeps_order(const struct fi_info *info, const struct test_config *cfg)
{
	return (info->tx_attr->msg_order & order_needed(cfg)) == order_needed(cfg);
}

/*
 * A sync message must not overtake the messages before it. A provider that cannot promise that is asked
 * instead to complete each message only once it is delivered. A ping-pong takes the same variant, but
 * is spared the acknowledgements: its sync messages follow an answer.
 */
struct fi_info *ofi_find_rdm(const struct device *device, const struct test_config *cfg, struct error *err)
{
	const struct ofi_device *own = device->own;
	struct ofi_needs needs = own->agreed;

	if (!op_is_send(cfg->op))
		needs.caps = op_is_atomic(cfg->op) ? FI_ATOMIC : FI_RMA;
	/* Otherwise nothing holds back writes with immediate data on efa-direct, and the CQ overflows. */
	if (cfg->op == OP_WRITE_IMM && own->mutual && ofi_provider_is(own->info, "efa"))
		needs.mode = FI_RX_CQ_DATA;
	needs.order = op_fetches(cfg->op) ? 0 : order_needed(cfg);
	struct fi_info *found = ask_for_size(device, &needs, cfg->largest_bytes);

	if (!found && needs.order) {
		needs.order = 0;
		needs.op_flags = FI_DELIVERY_COMPLETE;
		found = ask_for_size(device, &needs, cfg->largest_bytes);
	}
	if (!found) {
		error_set(err, "unsupported", NULL, "%s does not offer this operation", device->port.device);
		return NULL;
	}
	if (settings_on_gpu(device->settings))
		found = ask_for_gpu(device, needs, found, cfg->largest_bytes);
	if (!found)
		error_set(err, "unsupported", NULL,
			  "%s does not offer this operation on GPU memory (FI_HMEM)", device->port.device);
	else if (config_pings(cfg))
		found->tx_attr->op_flags &= ~needs.op_flags;
	return found;
}

struct fi_info *ofi_find_connected(const struct device *device, struct error *err)
{
	const struct port *port = &device->port;
	struct fi_info *found =
		ofi_get_info(device, &(struct ofi_needs){ .connected = true, .mode = FI_RX_CQ_DATA });

	if (found && ofi_has_ip(found) && found->src_addr) {
		struct in6_addr source = ip_from_socket(found->src_addr);

		if (ip_is_set(&source) && ip_equal(&source, &port->address))
			return found;
	}
	fi_freeinfo(found);
	error_set(err, "unsupported", NULL, "%s%s has no connected endpoints on this port",
		  device_provider(port->device) ? "" : "fi:verbs/", port->device);
	return NULL;
}
