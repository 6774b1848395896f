/* SPDX-License-Identifier: BSD-2-Clause */
/* Walks and reads a JSON document. What is absent, or of another type, reads as empty. */
#pragma once

#include "host/process.h"
#include "result/result.h"
#include "util/json.h"

#include <stdlib.h>
#include <string.h>

struct json_cursor {
	const json_t *array;
	size_t index;
};

/* These declare their variables. The outer loop of each runs once, so break and continue work as usual. */
#define for_each_json(item, list)                                                                            \
	for (struct json_cursor item##_cursor = { list }; item##_cursor.array; item##_cursor.array = NULL)   \
		for (json_t * (item); (item = json_array_get(item##_cursor.array, index_of(item)));          \
		     index_of(item)++)

#define index_of(item) item##_cursor.index

#define for_each_at(item, object, key) for_each_json(item, json_object_get(object, key))
#define for_each_row(row, result) for_each_at(row, result, "results")

#define for_each_member(key, value, object)                                                                  \
	for (const char *key = next_key(object, NULL); key; key = NULL)                                      \
		for (json_t * (value); (value = json_object_get(object, key)); key = next_key(object, key))

/* The key after @key, or the first if that is NULL; NULL at the end. */
const char *next_key(const json_t *object, const char *key);

/* The value at a path such as "latency_ns.p50", or NULL. */
const json_t *value_at(const json_t *object, const char *path);

static inline bool text_is(const json_t *object, const char *key, const char *value)
{
	return strcmp(text_at(object, key), value) == 0;
}

/* How many items the array at @key has, and one of them. */
static inline size_t count_at(const json_t *object, const char *key)
{
	return json_array_size(json_object_get(object, key));
}

static inline json_t *item_at(const json_t *object, const char *key, size_t index)
{
	return json_array_get(json_object_get(object, key), index);
}

/* The first of @list that has the text @value at @key, or a true flag there; or NULL. */
const json_t *find_text(const json_t *list, const char *key, const char *value);
const json_t *find_flag(const json_t *list, const char *key);

/* A new array of the items of the arrays that each of @objects has at @key. */
json_t *gather_at(const json_t *objects, const char *key);

/* The member at @key, which @make supplies if there is none yet. */
json_t *member_at(json_t *object, const char *key, json_t *(*make)(void));

/* Adds to the array at @key, which need not exist yet. Takes over @item. */
static inline void append_at(json_t *object, const char *key, json_t *item)
{
	json_array_append_new(member_at(object, key, json_array), item);
}

/* A new object with the same members in the order of their keys, so that a file's order does not show. */
json_t *sorted_copy(const json_t *object);
