/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes printable text of formats and JSON values. */
#include "report/label.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static PRINTF(3, 0) void print_printable(char *to, size_t room, const char *format, va_list arguments)
{
	vsnprintf(to, room, format, arguments);
	text_copy(to, room, to);
}

struct label label_of(const char *format, ...)
{
	struct label label;
	va_list arguments;

	va_start(arguments, format);
	print_printable(label.text, sizeof label.text, format, arguments);
	va_end(arguments);
	return label;
}

void label_add(struct label *label, const char *format, ...)
{
	size_t used = strlen(label->text);
	va_list arguments;

	va_start(arguments, format);
	print_printable(label->text + used, sizeof label->text - used, format, arguments);
	va_end(arguments);
}

json_t *sentence(const char *format, ...)
{
	char text[4 * sizeof(struct label)];
	va_list arguments;

	va_start(arguments, format);
	print_printable(text, sizeof text, format, arguments);
	va_end(arguments);
	return json_string(text);
}

void label_join(struct label *label, const char *between, const char *word)
{
	label_add(label, "%s%s", *label->text && *word ? between : "", word);
}

struct label label_at(const json_t *object, const char *key)
{
	return label_of("%s", text_at(object, key));
}

static void add_value(struct label *label, const json_t *value)
{
	if (json_is_string(value)) {
		label_add(label, "%s", json_string_value(value));
	} else if (json_is_real(value)) {
		label_add(label, "%.15g", json_real_value(value));
	} else if (value && !json_is_null(value)) {
		char *text = json_dumps(value,
					JSON_ENCODE_ANY | JSON_COMPACT | JSON_SORT_KEYS | RESULT_JSON_FLAGS);

		label_add(label, "%s", text ?: "");
		free(text);
	}
}

struct label value_label(const json_t *value)
{
	json_auto_t *members = json_is_object(value) ? sorted_copy(value) : NULL;
	struct label label = { "" };

	if (!members)
		add_value(&label, value);
	for_each_member(key, member, members) {
		label_add(&label, "%s%s=", *label.text ? " " : "", key);
		add_value(&label, member);
	}
	return label;
}

struct label list_label(const json_t *list, const char *between)
{
	struct label label = { "" };

	for_each_json(item, list) {
		label_add(&label, "%s", index_of(item) ? between : "");
		add_value(&label, item);
	}
	return label;
}
