/* SPDX-License-Identifier: BSD-2-Clause */
/* A buffer that grows. */
#include "util/bytes.h"

#include "util/base.h"
#include "util/fatal.h"

#include <string.h>

enum { LEAST_ROOM = 256 };

void bytes_make_room(struct bytes *bytes, size_t more)
{
	if (bytes->data && bytes->used + more <= bytes->room)
		return;
	bytes->room = MAX(bytes->used + more, 2 * bytes->used + LEAST_ROOM);
	bytes->data = memory_or_exit(realloc(bytes->data, bytes->room));
}

void bytes_append(struct bytes *bytes, const void *data, size_t size)
{
	bytes_make_room(bytes, size);
	memcpy(bytes->data + bytes->used, data, size);
	bytes->used += size;
}

static int append_text(const char *text, size_t length, void *bytes)
{
	bytes_append(bytes, text, length);
	return 0;
}

void bytes_append_json(struct bytes *bytes, const json_t *json, size_t flags)
{
	json_dump_callback(json, append_text, bytes, JSON_COMPACT | flags);
}

void bytes_drop(struct bytes *bytes, size_t count)
{
	bytes->used -= count;
	memmove(bytes->data, bytes->data + count, bytes->used);
}
