/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks libfabric for a provider that can do what a flow needs. */
#include "host/path.h"
#include "result/result.h"
#include "transport/ofi/ofi.h"
#include "util/text.h"

#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The length of "tcp" in "tcp;ofi_rxm" or "tcp/lo". */
static size_t core_length(const char *provider)
{
	return strcspn(provider, ";/");
}

static bool same_core(const char *a, const char *b)
{
	return core_length(a) == core_length(b) && strncasecmp(a, b, core_length(a)) == 0;
}

bool provider_is(const struct fi_info *info, const char *provider)
{
	return same_core(info->fabric_attr->prov_name, provider);
}

static bool has_ip(const struct fi_info *info)
{
	return info->addr_format == FI_SOCKADDR_IN || info->addr_format == FI_SOCKADDR_IN6;
}

static bool is_software(const char *provider)
{
	static const char *const software[] = { "shm", "sm2", "tcp", "net", "udp", "sockets", NULL };
	char core[32];

	snprintf(core, sizeof core, "%.*s", (int)core_length(provider), provider);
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

static int ask_at_address(struct fi_info *hints, const struct device *device, struct fi_info **found)
{
	struct sockaddr_storage source;

	hints->addr_format = ip_is_v4(&device->port.address) ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
	hints->src_addrlen = ip_to_socket(&device->port.address, 0, device->port.interface, &source);
	hints->src_addr = &source;
	int rc = get_info(hints, found);

	hints->addr_format = FI_FORMAT_UNSPEC;
	hints->src_addrlen = 0;
	hints->src_addr = NULL;
	return rc;
}

/*
 * An IP provider is given our address, so that it listens nowhere else. Any other refuses the
 * address format and is asked again without; shm would take the address as its region's name.
 */
static struct fi_info *ask(struct fi_info *hints, const struct device *device)
{
	struct fi_info *found = NULL;

	if (ip_is_set(&device->port.address) && ask_at_address(hints, device, &found) == 0)
		return found;
	if (get_info(hints, &found))
		return NULL;
	if (!device->settings->interface || !has_ip(found))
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

/* The first variant from @info on that takes @bytes. efa lists a fast one for small messages first. */
static const struct fi_info *first_fit(const struct fi_info *info, const struct port *port, uint64_t bytes)
{
	while (info && (info->ep_attr->max_msg_size < bytes || !is_on_adapter(info, port->adapter)))
		info = info->next;
	return info;
}

static struct fi_info *ask_for_size(struct fi_info *hints, const struct device *device, uint64_t bytes)
{
	struct fi_info *all = ask(hints, device);
	const struct fi_info *fit = first_fit(all, &device->port, bytes);
	struct fi_info *copy = fit ? fi_dupinfo(fit) : NULL;

	fi_freeinfo(all);
	return copy;
}

static uint64_t order_needed(const struct test_config *cfg)
{
	return FI_ORDER_SAS | (cfg->op == OP_WRITE || cfg->op == OP_WRITE_IMM ? FI_ORDER_SAW : 0);
}

bool provider_keeps_order(const struct fi_info *info, const struct test_config *cfg)
{
	return (info->tx_attr->msg_order & order_needed(cfg)) == order_needed(cfg);
}

/*
 * A sync message must not overtake the messages before it. A provider that cannot promise that is asked
 * instead to complete each message only once it is delivered. A ping-pong takes the same variant, but
 * is spared the acknowledgements: its sync messages follow an answer.
 */
static struct fi_info *ask_for_flow(struct fi_info *hints, const struct device *device,
				    const struct test_config *cfg)
{
	if (!op_is_send(cfg->op))
		hints->caps |= op_is_atomic(cfg->op) ? FI_ATOMIC : FI_RMA;
	if (op_fetches(cfg->op))
		return ask_for_size(hints, device, cfg->largest_bytes);
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = order_needed(cfg);
	struct fi_info *found = ask_for_size(hints, device, cfg->largest_bytes);

	if (found)
		return found;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = 0;
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	found = ask_for_size(hints, device, cfg->largest_bytes);
	if (found && config_pings(cfg))
		found->tx_attr->op_flags &= ~FI_DELIVERY_COMPLETE;
	return found;
}

struct fi_info *provider_find(const struct device *device, const struct test_config *cfg, struct error *err)
{
	const struct fabric_device *own = device->own;
	struct fi_info *hints = new_hints(&device->port), *found = NULL;

	if (hints && *own->provider) {
		free(hints->fabric_attr->prov_name);
		hints->fabric_attr->prov_name = strdup(own->provider);
	}
	if (hints && own->fabric)
		hints->fabric_attr->name = strdup(own->fabric);
	/* Otherwise nothing holds back writes with immediate data on efa-direct, and the target's CQ
	 * overflows. */
	if (hints && cfg->op == OP_WRITE_IMM && own->mutual && provider_is(own->info, "efa"))
		hints->mode |= FI_RX_CQ_DATA;
	if (hints)
		found = ask_for_flow(hints, device, cfg);
	fi_freeinfo(hints);
	if (!found)
		error_set(err, "unsupported", NULL, "%s does not offer this operation", device->port.device);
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
	if (found && has_ip(found)) {
		struct in6_addr source = found->src_addr ? ip_from_socket(found->src_addr) : in6addr_any;

		if (ip_is_set(&source) && ip_equal(&source, &port.address))
			return found;
	}
	fi_freeinfo(found);
	error_set(err, "unsupported", NULL, "%s has no connected endpoints on this port", port.device);
	return NULL;
}

struct library_name {
	char text[32];
};

static struct library_name library_name(void)
{
	struct library_name name;

	snprintf(name.text, sizeof name.text, "libfabric %u.%u", FI_MAJOR(fi_version()),
		 FI_MINOR(fi_version()));
	return name;
}

static int no_provider(const struct device *device, struct error *err)
{
	const struct port *port = &device->port;
	const char *filter = getenv("FI_PROVIDER");
	char what[200] = "";

	text_append(what, sizeof what, "%s has no %s with reliable endpoints", library_name().text,
		    port->device);
	if (*port->adapter || device->settings->interface)
		text_append(what, sizeof what, " on %s", *port->adapter ? port->adapter : port->interface);
	else
		text_append(what, sizeof what, " here");
	if (filter && *filter)
		return fail(err, "no_provider", "unset FI_PROVIDER, or make it allow this provider",
			    "%s, where FI_PROVIDER=%.100s limits the providers", what, filter);
	if (same_core(device_provider(port->device), "efa") && fi_version() < FI_VERSION(2, 2) &&
	    *port->adapter)
		return fail(err, "no_provider", "check access to /dev/infiniband, or upgrade libfabric",
			    "%s; before 2.2 it may find no EFA on a host that also has another RDMA adapter",
			    what);
	return fail(err, "no_provider",
		    "'fi_info -t FI_EP_RDM' lists the providers and domains that would do", "%s", what);
}

int fabric_open_device(struct device *device, struct error *err)
{
	struct fabric_device *own = device->own = calloc(1, sizeof *own);
	struct fi_info *hints = own ? new_hints(&device->port) : NULL;

	if (!hints)
		return fail_memory(err);
	own->info = ask(hints, device);
	fi_freeinfo(hints);
	const struct fi_info *info = first_fit(own->info, &device->port, 0);

	if (!info)
		return no_provider(device, err);
	if (*device->port.adapter && !device->port.gbps && info->nic && info->nic->link_attr)
		device->port.gbps = (double)info->nic->link_attr->speed / 1e9;
	/* Queues that are too short push back, so their lengths are no limit; atomics are asked for per flow.
	 */
	device->caps = (struct dev_caps){
		.max_queues = MAX_QUEUES,
		.max_depth = INT32_MAX,
		.max_completions = INT32_MAX,
		.atomics = true,
		.immediates = info->domain_attr->cq_data_size >= sizeof(uint32_t),
		.signals_all = true,
		.needs_progress = true,
		.needs_handshake = true,
	};
	for (; info; info = info->next)
		device->caps.max_message_bytes =
			MAX(device->caps.max_message_bytes, info->ep_attr->max_msg_size);
	return 0;
}

/* Whether @layered is @core under a utility provider, as "tcp;ofi_rxm" is "tcp". */
static bool is_layered_on(const char *layered, const char *core)
{
	return same_core(layered, core) && strchr(layered, ';') && !strchr(core, ';');
}

/* From 1.18 on, tcp has reliable endpoints of its own, which cannot talk to those of tcp;ofi_rxm. */
int fabric_agree(struct device *device, const struct device_facts *peer, bool mutual, struct error *err)
{
	struct fabric_device *own = device->own;
	const char *ours = own->info->fabric_attr->prov_name, *theirs = peer->provider;
	struct library_name library = library_name();

	own->mutual = mutual;
	/* The facts are those of the peer's first rail. */
	if (!same_core(theirs, device_provider(device->peer.device) ?: ""))
		return 0;
	if (strcmp(peer->library, library.text) != 0)
		TEXT_COPY(own->peer_library, peer->library);
	/* Versions differ in what they offer as efa-direct, which cannot talk to efa. */
	if (*own->peer_library && same_core(ours, "efa") && mutual)
		own->fabric = "efa";
	if (is_layered_on(theirs, ours)) {
		TEXT_COPY(own->provider, theirs);
		return 0;
	}
	if (is_layered_on(ours, theirs) && !mutual)
		return fail(
			err, "no_provider",
			"upgrade rdmameter at the far end, or name this end's provider with --device",
			"%s gives %s here, and %s gives %.40s at the far end; they cannot talk to each other",
			library.text, ours, *own->peer_library ? own->peer_library : library.text, theirs);
	if (!same_core(ours, theirs))
		return fail(err, "no_provider", "name the same provider at both ends",
			    "%s at this end cannot talk to %.40s at the other", ours, theirs);
	if (*own->peer_library && same_core(ours, "shm") &&
	    strncmp(own->peer_library, library.text, strcspn(library.text, ".") + 1) != 0)
		return fail(err, "no_provider", "use one libfabric for both ends, or --device fi:tcp",
			    "shm of %s cannot talk to that of %s", library.text, own->peer_library);
	return 0;
}

void fabric_explain(struct device *device, char *text, size_t room)
{
	const struct fabric_device *own = device->own;

	if (*own->peer_library)
		text_append(text, room, ", which has %s where this end has %s", own->peer_library,
			    library_name().text);
}

/* Any first call starts every provider, and an adapter that was opened before a fork is no use after it. */
void fabric_start_for_children(const char *device)
{
	struct fi_param *params;

	if (is_software(device_provider(device)) && fi_getparams(&params, &(int){ 0 }) == 0)
		fi_freeparams(params);
}

void fabric_describe_device(const struct device *device, struct device_facts *facts)
{
	const struct fabric_device *own = device->own;
	const struct port *port = &device->port;
	const struct fi_info *info = first_fit(own->info, port, 0);
	const char *provider = *own->provider ? own->provider : info->fabric_attr->prov_name;

	TEXT_COPY(facts->transport, "libfabric");
	TEXT_COPY(facts->provider, provider);
	TEXT_COPY(facts->domain, info->domain_attr->name ?: "");
	TEXT_COPY(facts->library, library_name().text);
	TEXT_COPY(facts->adapter, port->adapter);
	facts->rdma = !is_software(provider);
	facts->address = in6addr_any;
	if (*port->adapter) {
		facts->line_gbps = port->gbps;
		return;
	}
	if (has_ip(info)) {
		facts->address = ip_from_socket(info->src_addr);
		if (ip_equal(&facts->address, &port->address))
			return;
	}
	/* The traffic does not use the port's interface, so nothing that is known of that applies. */
	*facts->interface = '\0';
	facts->numa_node = OPT_COUNT(-1);
}

void fabric_close_device(struct device *device)
{
	struct fabric_device *own = device->own;

	if (own)
		fi_freeinfo(own->info);
	free(own);
	device->own = NULL;
}
