/* SPDX-License-Identifier: BSD-2-Clause */
/* What differs between two results besides their figures: machines, devices and settings. */
#include "report/compare/parts.h"
#include "report/rows.h"

struct lister {
	json_t *list;
	json_t *known; /* the same entries, by all but their place, so that 1,000 hosts make one line */
	const char *scope, *place;
};

static void add_difference(const struct lister *l, const char *key, const json_t *old, const json_t *new)
{
	json_auto_t *entry =
		json_pack("{ss ss sO? sO?}", "scope", l->scope, "key", key, "old", old, "new", new);
	struct label name = value_label(entry);
	json_t *known = json_object_get(l->known, name.text);

	if (known) {
		json_object_set_new(known, "count", json_integer((json_int_t)number_at(known, "count") + 1));
	} else {
		object_add(entry, "{so si}", "first", text_to_json(l->place), "count", 1);
		json_object_set(l->known, name.text, entry);
		json_array_append(l->list, entry);
	}
}

static bool is_fact(const json_t *value)
{
	return json_is_number(value) || json_is_boolean(value) || json_string_length(value);
}

/* What only one side recorded is not known to differ. */
static void compare_value(const struct lister *l, const char *key, const json_t *old, const json_t *new)
{
	if (is_fact(old) && is_fact(new) && !json_equal(old, new))
		add_difference(l, key, old, new);
}

static void compare_members(const struct lister *l, const json_t *old, const json_t *new)
{
	json_auto_t *sorted = sorted_copy(old);

	for_each_member(key, value, sorted)
		if (strcmp(key, "rank") != 0)
			compare_value(l, key, value, json_object_get(new, key));
}

/* A new object of the ends by name: a cluster's by host and rail, and any other by its part. */
static json_t *name_ends(const json_t *result)
{
	json_t *named = json_object();

	for_each_at(end, result, "ends") {
		struct label name = label_at(end, "host");

		if (number_at(end, "rail"))
			label_add(&name, " rail %.0f", number_at(end, "rail"));
		if (index_of(end) <= END_FAR && !json_object_get(end, "rail"))
			name = label_of("%s end", index_of(end) == END_FAR ? "far" : "near");
		json_object_set(named, name.text, end);
	}
	return named;
}

static void compare_ends(struct lister l, const json_t *old, const json_t *new)
{
	json_auto_t *olds = name_ends(old), *news = name_ends(new);

	for_each_member(name, end, olds) {
		json_t *other = json_object_get(news, name);

		l.place = name;
		compare_members(&l, end, other);
		compare_value(&l, "clock", value_at(end, "clock.source"), value_at(other, "clock.source"));
		if (!other && json_object_get(end, "rail"))
			add_difference(&l, "took_part", json_true(), json_false());
	}
	for_each_member(name, end, news) {
		l.place = name;
		if (!json_object_get(olds, name) && json_object_get(end, "rail"))
			add_difference(&l, "took_part", json_false(), json_true());
	}
}

void differences_list(const struct comparer *c)
{
	static const char *const scopes[] = { "settings", "responder_settings" };
	struct lister l = { json_object_get(c->document, "differences"), json_object(), "end" };

	compare_ends(l, c->results[OLD], c->results[NEW]);
	for_each_json(pair, c->pairs) {
		const json_t *was = json_array_get(json_array_get(pair, OLD), 0),
			     *is = json_array_get(json_array_get(pair, NEW), 0);
		struct label name = row_name(was, NAME_WHOLE);

		l.place = name.text;
		for (size_t n = 0; n < ARRAY_SIZE(scopes); n++) {
			l.scope = scopes[n];
			compare_members(&l, json_object_get(was, l.scope), json_object_get(is, l.scope));
		}
	}
	json_decref(l.known);
}
