/* SPDX-License-Identifier: BSD-2-Clause */
/* Walks and reads a JSON document. */
#include "report/access.h"

#include <stdlib.h>

const char *next_key(const json_t *object, const char *key)
{
	json_t *members = (json_t *)object;

	return json_object_iter_key(key ? json_object_iter_next(members, json_object_key_to_iter(key))
					: json_object_iter(members));
}

const json_t *value_at(const json_t *object, const char *path)
{
	const char *dot = strchr(path, '.');
	char key[32] = "";

	if (!dot)
		return json_object_get(object, path);
	memcpy(key, path, MIN((size_t)(dot - path), sizeof key - 1));
	return value_at(json_object_get(object, key), dot + 1);
}

const json_t *find_text(const json_t *list, const char *key, const char *value)
{
	for_each_json(item, list)
		if (text_is(item, key, value))
			return item;
	return NULL;
}

const json_t *find_flag(const json_t *list, const char *key)
{
	for_each_json(item, list)
		if (flag_at(item, key))
			return item;
	return NULL;
}

json_t *gather_at(const json_t *objects, const char *key)
{
	json_t *all = json_array();

	for_each_json(object, objects)
		json_array_extend(all, json_object_get(object, key));
	return all;
}

json_t *member_at(json_t *object, const char *key, json_t *(*make)(void))
{
	if (!json_object_get(object, key) || json_is_null(json_object_get(object, key)))
		json_object_set_new_nocheck(object, key, make());
	return json_object_get(object, key);
}

json_t *sorted_copy(const json_t *object)
{
	char *text = json_is_object(object) ? json_dumps(object, JSON_SORT_KEYS) : NULL;
	json_t *copy = json_loads(text ?: "{}", 0, NULL);

	free(text);
	return copy;
}
