/* SPDX-License-Identifier: BSD-2-Clause */
/* What differs between two results besides their figures: machines, devices and settings. */
#include "report/comparer.h"
#include "report/rows.h"
#include "result/result.h"
#include "util/text.h"

#include <string.h>

struct lister {
	json_t *list;
	json_t *known; /* the same entries, by all but their place, so that 1,000 hosts make one line */
	const char *scope, *place;
};

static void note(const struct lister *l, const char *key, json_t *old, json_t *new)
{
	json_t *entry = json_pack("{ss ss sO? sO?}", "scope", l->scope, "key", key, "old", old, "new", new);
	struct label name = value_label(entry);
	json_t *known = json_object_get(l->known, name.text);

	if (known) {
		json_object_set_new(known, "count", json_integer((json_int_t)number_at(known, "count") + 1));
	} else {
		json_object_update_new(entry,
				       json_pack("{so si}", "first", text_to_json(l->place), "count", 1));
		json_object_set(l->known, name.text, entry);
		json_array_append(l->list, entry);
	}
	json_decref(entry);
}

static bool is_fact(const json_t *value)
{
	return json_is_number(value) || json_is_boolean(value) || json_string_length(value);
}

/* What only one side recorded is not known to differ. */
static void note_value(const struct lister *l, const char *key, json_t *old, json_t *new)
{
	if (is_fact(old) && is_fact(new) && !json_equal(old, new))
		note(l, key, old, new);
}

static void note_members(const struct lister *l, const json_t *old, const json_t *new)
{
	json_t *sorted = sorted_copy(old), *value;
	const char *key;

	json_object_foreach(sorted, key, value)
		if (strcmp(key, "rank") != 0)
			note_value(l, key, value, json_object_get(new, key));
	json_decref(sorted);
}

/* A new object of the ends by name: a cluster's by host and rail, and any other by its part. */
static json_t *name_ends(const json_t *result)
{
	json_t *named = json_object(), *end;
	size_t i;

	json_array_foreach(json_object_get(result, "ends"), i, end) {
		struct label name = label_at(end, "host");

		if (number_at(end, "rail"))
			text_append(name.text, sizeof name.text, " rail %.0f", number_at(end, "rail"));
		json_object_set(named,
				i > END_FAR || json_object_get(end, "rail") ? name.text
				: i == END_FAR				    ? "far end"
									    : "near end",
				end);
	}
	return named;
}

static void note_ends(struct lister l, const json_t *old, const json_t *new)
{
	json_t *olds = name_ends(old), *news = name_ends(new), *end;

	l.scope = "end";
	json_object_foreach(olds, l.place, end) {
		json_t *other = json_object_get(news, l.place);

		note_members(&l, end, other);
		note_value(&l, "clock", json_object_get(json_object_get(end, "clock"), "source"),
			   json_object_get(json_object_get(other, "clock"), "source"));
		if (!other && json_object_get(end, "rail"))
			note(&l, "took_part", json_true(), json_false());
	}
	json_object_foreach(news, l.place, end)
		if (!json_object_get(olds, l.place) && json_object_get(end, "rail"))
			note(&l, "took_part", json_false(), json_true());
	json_decref(olds);
	json_decref(news);
}

json_t *differences_list(const json_t *old, const json_t *new, const json_t *pairs)
{
	static const char *const scopes[] = { "settings", "responder_settings" };
	struct lister l = { json_array(), json_object() };
	json_t *pair;
	size_t i;

	note_ends(l, old, new);
	json_array_foreach(pairs, i, pair) {
		const json_t *was = json_array_get(json_array_get(pair, OLD), 0),
			     *is = json_array_get(json_array_get(pair, NEW), 0);
		struct label name = row_name(was, NAME_WHOLE);

		l.place = name.text;
		for (size_t n = 0; n < ARRAY_SIZE(scopes); n++) {
			l.scope = scopes[n];
			note_members(&l, json_object_get(was, l.scope), json_object_get(is, l.scope));
		}
	}
	json_decref(l.known);
	return l.list;
}
