/* SPDX-License-Identifier: BSD-2-Clause */
/* A libfabric device: what it can do, and what is agreed with a peer that has another version. */
#include "host/path.h"
#include "transport/ofi/ofi.h"
#include "util/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct shown library_name(void)
{
	struct shown name;

	snprintf(name.text, sizeof name.text, "libfabric %u.%u", FI_MAJOR(fi_version()),
		 FI_MINOR(fi_version()));
	return name;
}

static int no_provider(const struct device *device, struct error *err)
{
	const struct port *port = &device->port;
	const char *filter = getenv("FI_PROVIDER");
	const char *name = *port->adapter ? port->adapter : port->interface;
	const char *where = *port->adapter || device->settings->interface ? FORMAT("on %s", name) : "here";
	const char *what =
		FORMAT("%s has no %s with reliable endpoints %s", library_name().text, port->device, where);

	if (filter && *filter)
		return fail(err, "no_provider", "unset FI_PROVIDER, or make it allow this provider",
			    "%s, where FI_PROVIDER=%.100s limits the providers", what, filter);
	if (ofi_same_core(device_provider(port->device), "efa") && fi_version() < FI_VERSION(2, 2) &&
	    *port->adapter)
		return fail(err, "no_provider", "check access to /dev/infiniband, or upgrade libfabric",
			    "%s; before 2.2 it may find no EFA on a host that also has another RDMA adapter",
			    what);
	return fail(err, "no_provider",
		    "'fi_info -t FI_EP_RDM' lists the providers and domains that would do", "%s", what);
}

int ofi_open_device(struct device *device, struct error *err)
{
	struct ofi_device *own = device->own = calloc(1, sizeof *own);

	if (!own)
		return fail_memory(err);
	own->info = ofi_get_info(device, &own->agreed);
	const struct fi_info *info = ofi_first_fit(own->info, &device->port, 0);

	if (!info)
		return no_provider(device, err);
	if (*device->port.adapter && !device->port.gbps && info->nic && info->nic->link_attr)
		device->port.gbps = (double)info->nic->link_attr->speed / 1e9;
	/* Full queues push back, so their lengths are no limit. Atomics are asked for in each flow. */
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
	return ofi_same_core(layered, core) && strchr(layered, ';') && !strchr(core, ';');
}

/* From 1.18 on, tcp has reliable endpoints of its own, which cannot talk to those of tcp;ofi_rxm. */
int ofi_agree(struct device *device, const struct device_facts *peer, bool mutual, struct error *err)
{
	struct ofi_device *own = device->own;
	const char *ours = own->info->fabric_attr->prov_name, *theirs = peer->provider;
	struct shown library = library_name();

	own->mutual = mutual;
	/* A peer that lists no adapters gives the facts of its first. */
	if (!ofi_same_core(theirs, device_provider(device->peer.device) ?: ""))
		return 0;
	if (strcmp(peer->library, library.text) != 0)
		TEXT_COPY(own->peer_library, peer->library);
	/* Versions differ in what they offer as efa-direct, which cannot talk to efa. */
	if (*own->peer_library && ofi_same_core(ours, "efa") && mutual)
		own->agreed.fabric = "efa";
	if (is_layered_on(theirs, ours)) {
		own->agreed.provider = TEXT_COPY(own->provider, theirs);
		return 0;
	}
	if (is_layered_on(ours, theirs) && !mutual)
		return fail(
			err, "no_provider",
			"upgrade rdmameter at the far end, or name this end's provider with --device",
			"%s gives %s here, and %s gives %.40s at the far end; they cannot talk to each other",
			library.text, ours, *own->peer_library ? own->peer_library : library.text, theirs);
	if (!ofi_same_core(ours, theirs))
		return fail(err, "no_provider", "name the same provider at both ends",
			    "%s at this end cannot talk to %.40s at the other", ours, theirs);
	if (*own->peer_library && ofi_same_core(ours, "shm") &&
	    strncmp(own->peer_library, library.text, strcspn(library.text, ".") + 1) != 0)
		return fail(err, "no_provider", "use one libfabric for both ends, or --device fi:tcp",
			    "shm of %s cannot talk to that of %s", library.text, own->peer_library);
	return 0;
}

void ofi_explain(struct device *device, char *text, size_t room)
{
	const struct ofi_device *own = device->own;

	if (*own->peer_library)
		text_append(text, room, ", which has %s where this end has %s", own->peer_library,
			    library_name().text);
}

/* Any first call starts every provider, and an adapter that was opened before a fork is no use after it. */
void ofi_start_for_children(const char *device)
{
	struct fi_param *params;

	if (ofi_is_software(device_provider(device)) && fi_getparams(&params, &(int){ 0 }) == 0)
		fi_freeparams(params);
}

void ofi_describe_device(const struct device *device, struct device_facts *facts)
{
	const struct ofi_device *own = device->own;
	const struct port *port = &device->port;
	const struct fi_info *info = ofi_first_fit(own->info, port, 0);
	const char *provider = own->agreed.provider ?: info->fabric_attr->prov_name;
	bool has_address = !*port->adapter && ofi_has_ip(info);

	TEXT_COPY(facts->transport, "libfabric");
	TEXT_COPY(facts->provider, provider);
	TEXT_COPY(facts->domain, info->domain_attr->name ?: "");
	TEXT_COPY(facts->library, library_name().text);
	TEXT_COPY(facts->adapter, port->adapter);
	facts->rdma = !ofi_is_software(provider);
	facts->address = has_address ? ip_from_socket(info->src_addr) : in6addr_any;
	if (*port->adapter) {
		facts->line_gbps = port->gbps;
	} else if (!has_address || !ip_equal(&facts->address, &port->address)) {
		/* The traffic does not use the port's interface, so nothing known of that applies. */
		*facts->interface = '\0';
		facts->numa_node = OPT_COUNT(-1);
	}
}

void ofi_close_device(struct device *device)
{
	struct ofi_device *own = device->own;

	if (own)
		fi_freeinfo(own->info);
	free(own);
}
