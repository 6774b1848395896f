/* SPDX-License-Identifier: BSD-2-Clause */
/* Changed bytes rarely leave JSON whole, so most mutations here change one value of one line instead. */
#include "fuzz.h"

#include <string.h>

enum { MAX_PLACES = 4096 };

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
__attribute__((visibility("default"))) size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room,
								      unsigned seed);

/* Where a value stands in its object or array. */
struct place {
	json_t *holder, *value;
	const char *key; /* NULL in an array */
	size_t index;
};

static struct place places[MAX_PLACES];
static size_t place_count;

static void list_places(json_t *holder)
{
	struct place place = { holder };

	json_object_foreach(holder, place.key, place.value)
		if (place_count < MAX_PLACES)
			places[place_count++] = place;
	json_array_foreach(holder, place.index, place.value)
		if (place_count < MAX_PLACES)
			places[place_count++] = place;
}

static json_t *awkward_value(unsigned *seed)
{
	static const char text[] =
		"[0, 1, 2, -1, 255, 256, 65535, 65536, 2147483647, 2147483648, 4294967295, 4294967296,"
		" 9223372036854775807, -9223372036854775808, 0.0, 0.5, -1.5, 1e-308, 1e19, 1e308, -1e308,"
		" true, false, null, \"\", \"\\u001b[2J\", \"%s%n\", \"\\u00e9\", [], [[]], {}, "
		"{\"\\u001b\": 1}]";
	static json_t *values;

	values = values ?: json_loads(text, 0, NULL);
	return json_deep_copy(json_array_get(values, rand_r(seed) % json_array_size(values)));
}

/* libFuzzer's own mutation, which knows the words that the target compares its input with. */
static json_t *changed_text(const char *text)
{
	char copy[300];
	size_t length = strnlen(text, sizeof copy);

	memcpy(copy, text, length);
	return json_stringn(copy, LLVMFuzzerMutate((uint8_t *)copy, length, sizeof copy));
}

static json_t *new_value(const json_t *old, unsigned *seed)
{
	json_int_t number = json_integer_value(old);

	if (rand_r(seed) % 2)
		return awkward_value(seed);
	if (json_is_string(old))
		return changed_text(json_string_value(old));
	if (!json_is_integer(old))
		return json_deep_copy(places[rand_r(seed) % place_count].value);
	LLVMFuzzerMutate((uint8_t *)&number, sizeof number, sizeof number);
	return json_integer(number);
}

static void change(json_t *root, unsigned *seed)
{
	enum { REMOVE, ADD, CHOICES = 8 };

	place_count = 0;
	list_places(root);
	for (size_t i = 0; i < place_count; i++)
		list_places(places[i].value);
	if (!place_count)
		return;
	struct place at = places[rand_r(seed) % place_count];
	int choice = rand_r(seed) % CHOICES;

	if (choice == REMOVE && at.key) {
		json_object_del(at.holder, at.key);
	} else if (choice == REMOVE) {
		json_array_remove(at.holder, at.index);
	} else if (choice == ADD && !at.key) {
		json_array_append_new(at.holder, json_deep_copy(at.value));
	} else if (at.key) {
		json_t *key = choice == ADD ? changed_text(at.key) : NULL;

		json_object_set_new(at.holder, json_string_value(key) ?: at.key, new_value(at.value, seed));
		json_decref(key);
	} else {
		json_array_set_new(at.holder, at.index, new_value(at.value, seed));
	}
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
	uint8_t *line = size ? memrchr(data, '\n', rand_r(&seed) % size) ?: data : data;
	uint8_t *start = rand_r(&seed) % 4 ? memchr(line, '{', data + size - line) : NULL;
	size_t rest = start ? data + size - start : 0;
	json_error_t end;
	json_t *root = start ? json_loadb((char *)start, rest, JSON_DISABLE_EOF_CHECK, &end) : NULL;

	if (!root)
		return LLVMFuzzerMutate(data, size, room);
	change(root, &seed);
	char *text = json_dumps(root, JSON_COMPACT);
	size_t length = strlen(text);

	if (size - end.position + length <= room) {
		memmove(start + length, start + end.position, rest - end.position);
		// NOLINTNEXTLINE(bugprone-not-null-terminated-result): the rest of the line follows it
		memcpy(start, text, length);
		size += length - end.position;
	}
	free(text);
	json_decref(root);
	return size;
}
