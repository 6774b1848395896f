/* SPDX-License-Identifier: BSD-2-Clause */
/* The bytes of a message between ranks. */
#include "cluster/rank_message.h"

#include "control/channel.h"
#include "result/result.h"

#include <string.h>

struct bytes rank_message_encode(const char *type, json_t *body)
{
	json_auto_t *message = message_new(type, body);
	json_auto_t *records = json_incref(json_object_get(message, "records"));
	struct bytes encoded = { 0 };

	json_object_del(message, "records");
	bytes_append_json(&encoded, message, RESULT_JSON_FLAGS);
	if (records) {
		bytes_append(&encoded, "", 1);
		bytes_append(&encoded, json_string_value(records), json_string_length(records));
	}
	return encoded;
}

json_t *rank_message_decode(const char *data, size_t size)
{
	size_t length = strnlen(data, size);
	json_t *message = json_loadb(data, length, 0, NULL);

	if (length < size)
		json_object_set_new(message, "records",
				    json_stringn_nocheck(data + length + 1, size - length - 1));
	return message;
}

json_t *records_to_json(struct bytes *records)
{
	json_t *json = json_stringn_nocheck(records->data ?: "", records->used);

	records->used = 0;
	return json;
}

struct records records_of(const json_t *message)
{
	const json_t *records = json_object_get(message, "records");
	const char *first = json_string_value(records) ?: "";

	return (struct records){ first, first + json_string_length(records) };
}

bool records_take(struct records *records, void *record, size_t size)
{
	if ((size_t)(records->end - records->next) < size)
		return false;
	memcpy(record, records->next, size);
	records->next += size;
	return true;
}

bool records_take_text(struct records *records, char *text, size_t room)
{
	size_t size = strnlen(records->next, (size_t)(records->end - records->next)) + 1;

	return size <= room && records_take(records, text, size);
}
