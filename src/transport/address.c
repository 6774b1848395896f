/* SPDX-License-Identifier: BSD-2-Clause */
/* The addresses of QPs and their memory, as JSON. */
#include "transport/address.h"

#include "result/fields.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct field fields[] = {
	FIELD(struct address, reads),
	FIELD(struct address, receives),
	FIELD(struct address, cm_port),
	{ 0 },
};

struct address *address_new(uint32_t queue_count, uint32_t key_count)
{
	struct address *address = calloc(1, sizeof *address + queue_count * sizeof *address->queues +
						    key_count * sizeof *address->keys);

	if (address)
		*address = (struct address){ .queue_count = queue_count,
					     .key_count = key_count,
					     .keys = (uint64_t *)(address->queues + queue_count) };
	return address;
}

static int malformed(struct error *err)
{
	return fail(err, "protocol", NULL, "the peer described its QPs wrongly");
}

json_t *address_queues_to_json(const struct address *address)
{
	json_t *queues = json_array();

	for (const struct queue_address *q = address->queues; q < address->queues + address->queue_count;
	     q++) {
		char hex[2 * NAME_BYTES + 1] = "";

		for (size_t i = 0; i < q->name_bytes; i++)
			snprintf(hex + 2 * i, 3, "%02x", q->name[i]);
		json_array_append_new(queues, json_pack("[iisii]", q->number, q->psn, hex, q->target_number,
							q->srq_number));
	}
	return fields_to_json(json_pack("{so}", "queues", queues), fields, address);
}

int address_queues_from_json(struct address *address, json_t *json, struct error *err)
{
	json_t *queues = json_object_get(json, "queues");

	if (!fields_from_json(address, fields, json) || json_array_size(queues) != address->queue_count)
		return malformed(err);
	for (uint32_t i = 0; i < address->queue_count; i++) {
		struct queue_address *q = &address->queues[i];
		const char *hex;

		/* A name may be text, so its last byte stays zero. */
		if (json_unpack(json_array_get(queues, i), "[iis]", &q->number, &q->psn, &hex) ||
		    strlen(hex) >= 2 * (size_t)NAME_BYTES)
			return malformed(err);
		q->target_number = json_integer_value(json_array_get(json_array_get(queues, i), 3));
		q->srq_number = json_integer_value(json_array_get(json_array_get(queues, i), 4));
		memset(q->name, 0, sizeof q->name);
		q->name_bytes = strlen(hex) / 2;
		for (size_t at = 0; at < q->name_bytes; at++)
			q->name[at] = strtoul((char[]){ hex[2 * at], hex[2 * at + 1], '\0' }, NULL, 16);
	}
	return 0;
}

json_t *address_memory_to_json(const struct address *address)
{
	json_t *regions = json_array();

	for (const struct queue_address *q = address->queues; q < address->queues + address->queue_count; q++)
		json_array_append_new(regions, json_pack("[II]", (json_int_t)q->memory, (json_int_t)q->key));
	for (uint32_t i = 0; i < address->key_count; i++)
		json_array_append_new(regions, json_integer((json_int_t)address->keys[i]));
	return regions;
}

int address_memory_from_json(struct address *address, json_t *json, struct error *err)
{
	for (uint32_t i = 0; i < address->queue_count; i++) {
		json_int_t memory, key;

		if (json_unpack(json_array_get(json, i), "[II]", &memory, &key))
			return malformed(err);
		address->queues[i].memory = (uint64_t)memory;
		address->queues[i].key = (uint64_t)key;
	}
	for (uint32_t i = 0; i < address->key_count; i++)
		address->keys[i] =
			(uint64_t)json_integer_value(json_array_get(json, address->queue_count + i));
	return 0;
}
