/* SPDX-License-Identifier: BSD-2-Clause */
/* The input is a list of hosts, both as an argument and as a file. */
#include "util/hostlist.h"
#include "fuzz.h"

#include <string.h>

/* Compressed and expanded again, it has the same names. */
static void require_round_trip(const struct hostlist *list)
{
	char *text = hostlist_compress((const char *const *)list->names, list->count);
	json_auto_t *names = json_object();
	struct error err = { 0 };
	struct hostlist again;

	REQUIRE(hostlist_expand(&again, text, &err) == 0 && again.count == list->count);
	for (size_t i = 0; i < again.count; i++)
		json_object_set_new(names, again.names[i], json_null());
	for (size_t i = 0; i < list->count; i++)
		REQUIRE(json_object_get(names, list->names[i]));
	hostlist_close(&again);
	free(text);
}

static void take_list(typeof(hostlist_open) *read_list, const char *text)
{
	struct error err = { 0 };
	struct hostlist list;

	require_explained(read_list(&list, text, &err), &err);
	REQUIRE(list.count <= (error_held(&err) ? 0 : HOSTLIST_MAX_HOSTS));
	for (size_t i = 0; i < list.count; i++) {
		const char *name = list.names[i];

		REQUIRE(*name && *name != '-' && strlen(name) <= HOSTLIST_MAX_NAME);
		REQUIRE(is_plain(name, "") && !strpbrk(name, " \"'\\$`;&|<>/,[]"));
	}
	if (list.count)
		require_round_trip(&list);
	hostlist_close(&list);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);

	take_list(hostlist_expand, text);
	take_list(hostlist_open, file_holding(data, size));
	free(text);
	return 0;
}
