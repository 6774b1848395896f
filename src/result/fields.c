/* SPDX-License-Identifier: BSD-2-Clause */
/* Converts between structs and JSON objects, by tables of fields. */
#include "result/fields.h"

#include "util/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

json_t *figure(double value)
{
	char digits[32];

	snprintf(digits, sizeof digits, "%.9g", value);
	return isfinite(value) ? json_real(strtod(digits, NULL)) : json_null();
}

/* NULL for an optional member that is not set. */
static json_t *write_member(const struct field *field, const void *member)
{
	const struct opt_count *count = member;
	const struct opt_flag *flag = member;

	switch (field->type) {
	case FIELD_BOOL:
		return json_boolean(*(const bool *)member);
	case FIELD_INT:
		return json_integer(*(const int *)member);
	case FIELD_U32:
		return json_integer(*(const uint32_t *)member);
	case FIELD_U64:
		return json_integer(*(const int64_t *)member);
	case FIELD_DOUBLE:
		return field->rounded ? figure(*(const double *)member) : json_real(*(const double *)member);
	case FIELD_TEXT:
		return *(const char *)member ? text_to_json(member) : json_string("");
	case FIELD_IP:
		return json_string(ip_show(member).text);
	case FIELD_OPT_FLAG:
		return flag->set ? json_boolean(flag->value) : NULL;
	default:
		if (!count->set)
			return NULL;
		return count->value < 0 ? json_null() : json_integer(count->value);
	}
}

json_t *fields_to_json(json_t *object, const struct field *fields, const void *from)
{
	for (const struct field *field = fields; field->key; field++) {
		json_t *value = write_member(field, (const char *)from + field->offset);
		bool empty = !json_number_value(value) && !json_string_length(value) && !json_is_true(value);

		if (value && (!empty || field->empty == EMPTY_KEPT))
			json_object_set(object, field->key, value);
		else if (field->empty == EMPTY_NULL)
			json_object_set(object, field->key, json_null());
		json_decref(value);
	}
	return object;
}

static bool read_member(const struct field *field, void *member, const json_t *value)
{
	const char *text = json_string_value(value) ?: "";
	json_int_t number = json_integer_value(value);

	switch (field->type) {
	case FIELD_BOOL:
		*(bool *)member = json_is_true(value);
		return json_is_boolean(value);
	case FIELD_INT:
		*(int *)member = (int)number;
		return json_is_integer(value) && *(int *)member == number;
	case FIELD_U32:
		*(uint32_t *)member = number < 0 || number > UINT32_MAX ? 0 : number;
		return json_is_integer(value) && *(uint32_t *)member == number;
	case FIELD_U64:
		*(uint64_t *)member = MAX(number, 0);
		return json_is_integer(value) && number >= 0;
	case FIELD_DOUBLE:
		*(double *)member = json_number_value(value);
		if (!json_is_number(value) && field->rounded && field->empty == EMPTY_KEPT)
			*(double *)member = NAN;
		return json_is_number(value);
	case FIELD_TEXT:
		text_copy(member, field->size, text);
		return json_is_string(value);
	case FIELD_IP:
		*(struct in6_addr *)member = in6addr_any;
		ip_parse(text, member);
		return json_is_string(value);
	case FIELD_OPT_FLAG:
		*(struct opt_flag *)member = (struct opt_flag){ json_is_boolean(value), json_is_true(value) };
		return true;
	default:
		*(struct opt_count *)member =
			(struct opt_count){ json_is_integer(value) || json_is_null(value),
					    json_is_null(value) ? -1 : number };
		return true;
	}
}

bool fields_from_json(void *to, const struct field *fields, const json_t *object)
{
	bool complete = true;

	for (const struct field *field = fields; field->key; field++)
		complete &=
			read_member(field, (char *)to + field->offset, json_object_get(object, field->key));
	return complete;
}

void fields_keep_common(void *into, const struct field *fields, const void *other)
{
	for (const struct field *field = fields; field->key; field++) {
		json_auto_t *ours = write_member(field, (char *)into + field->offset);
		json_auto_t *theirs = write_member(field, (const char *)other + field->offset);

		if (ours != theirs && !json_equal(ours, theirs))
			read_member(field, (char *)into + field->offset, json_null());
	}
}
