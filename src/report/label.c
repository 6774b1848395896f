/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes printable text of formats and JSON values. */
#include "report/label.h"

#include <stdlib.h>

struct label label_from(const char *text)
{
	struct label label;

	TEXT_COPY(label.text, text);
	return label;
}

void label_join(struct label *label, const char *between, const char *word)
{
	size_t used = strlen(label->text);

	text_append(label->text, sizeof label->text, "%s%s", used && *word ? between : "", word);
	text_copy(label->text + used, sizeof label->text - used, label->text + used);
}

static struct label scalar_label(const json_t *value)
{
	if (json_is_string(value))
		return label_from(json_string_value(value));
	if (json_is_real(value))
		return label_of("%.15g", json_real_value(value));
	char *text = json_is_null(value) ? NULL
					 : json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_SORT_KEYS |
								     RESULT_JSON_FLAGS);
	struct label label = label_from(text ?: "");

	free(text);
	return label;
}

struct label value_label(const json_t *value)
{
	if (!json_is_object(value))
		return scalar_label(value);
	json_auto_t *members = sorted_copy(value);
	struct label label = { "" };

	for_each_member(key, member, members)
		label_join(&label, " ", label_of("%s=%s", key, scalar_label(member).text).text);
	return label;
}

struct label list_label(const json_t *list, const char *between)
{
	struct label label = { "" };

	for_each_json(item, list)
		label_add(&label, "%s%s", index_of(item) ? between : "", scalar_label(item).text);
	return label;
}
