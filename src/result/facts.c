/* SPDX-License-Identifier: BSD-2-Clause */
/* The JSON of an adapter's facts, and of the settings in effect. */
#include "result/facts.h"

#include "result/result.h"
#include "util/text.h"

#include <string.h>

#define FACT(member, when_empty) FIELD(struct device_facts, member, .empty = (when_empty), .rounded = true)
#define IDENTITY(member, when_empty)                                                                         \
	FIELD_AS(#member, struct device_facts, identity.member, .empty = (when_empty))
#define SETTING(member) FIELD(struct effective_settings, member)
#define SETTING_IF_ANY(member) FIELD(struct effective_settings, member, .empty = EMPTY_OMITTED)

/* clang-format off */
static const struct field device_fields[] = {
	FACT(device, EMPTY_NULL), FACT(interface, EMPTY_NULL), FACT(address, EMPTY_NULL),
	FACT(numa_node, EMPTY_KEPT), FACT(transport, EMPTY_KEPT), FACT(rdma, EMPTY_KEPT),
	FACT(gpu_pci, EMPTY_OMITTED), FACT(above, EMPTY_OMITTED),
	IDENTITY(pci, EMPTY_OMITTED), IDENTITY(board_id, EMPTY_OMITTED), IDENTITY(serial, EMPTY_OMITTED),
	IDENTITY(node_guid, EMPTY_OMITTED), { 0 },
};

static const struct field verbs_fields[] = {
	FACT(port, EMPTY_KEPT), FACT(link, EMPTY_KEPT), FACT(gid_index, EMPTY_KEPT), FACT(gid, EMPTY_NULL),
	FACT(lid, EMPTY_KEPT), FACT(mtu, EMPTY_KEPT), FACT(line_gbps, EMPTY_NULL), IDENTITY(firmware, EMPTY_NULL),
	{ 0 },
};

static const struct field libfabric_fields[] = {
	FACT(provider, EMPTY_NULL), FACT(domain, EMPTY_NULL), FACT(library, EMPTY_KEPT),
	FACT(adapter, EMPTY_OMITTED), FACT(line_gbps, EMPTY_OMITTED), IDENTITY(firmware, EMPTY_OMITTED), { 0 },
};

const struct field effective_settings_fields[] = {
	SETTING_IF_ANY(queues), SETTING_IF_ANY(threads), SETTING(cpu), SETTING_IF_ANY(memory), SETTING(events),
	SETTING(depth), SETTING(recv_depth),
	SETTING_IF_ANY(qp_type), SETTING(mtu), SETTING(cm), SETTING(srq), SETTING(credits), SETTING(thread_domain),
	SETTING(relaxed_ordering), SETTING_IF_ANY(gpu_registration), SETTING_IF_ANY(post_api),
	SETTING_IF_ANY(provider), SETTING(ordered), SETTING_IF_ANY(fabric), SETTING(emulated), SETTING(writedata),
	FIELD_AS("inline", struct effective_settings, inlined),
	SETTING(batch), SETTING(signal_every), SETTING(inline_bytes), SETTING(reads), SETTING(qp_timeout),
	SETTING(retries), SETTING(warmup), SETTING(stamp_every), { 0 },
};
/* clang-format on */

json_t *device_facts_to_json(json_t *end, const struct device_facts *facts)
{
	fields_to_json(end, device_fields, facts);
	fields_to_json(end, *facts->library ? libfabric_fields : verbs_fields, facts);
	if (*facts->adapter && !facts->line_gbps)
		json_object_set(end, "line_gbps", json_null());
	return end;
}

struct device_facts device_facts_from_json(const json_t *end)
{
	struct device_facts facts;

	fields_from_json(&facts, device_fields, end);
	fields_from_json(&facts, verbs_fields, end);
	fields_from_json(&facts, libfabric_fields, end);
	return facts;
}

struct device_facts device_facts_of_rail(const json_t *end, size_t index)
{
	return device_facts_from_json(json_array_get(json_object_get(end, "adapters"), index) ?: end);
}

json_t *end_from_peer(json_t *json)
{
	size_t count = MIN(json_array_size(json_object_get(json, "adapters")), MAX_RAILS);
	json_t *end = facts_from_peer(json);

	if (!count)
		return end;
	struct device_facts whole = device_facts_from_json(json);
	json_t *adapters = json_array();

	for (size_t i = 0; i < count; i++) {
		struct device_facts facts = device_facts_of_rail(json, i);

		json_array_append_new(adapters, device_facts_to_json(json_object(), &facts));
	}
	return object_add(end, "{ss so}", "device", whole.device, "adapters", adapters);
}

bool adapter_is_software(const char *firmware, const char *pci)
{
	return strcmp(firmware, "0.0.0") == 0 || (!*firmware && !*pci);
}
