/* SPDX-License-Identifier: BSD-2-Clause */
/* A buffer that grows. All zeros is an empty one, and its owner frees @data. */
#pragma once

#include <jansson.h>

struct bytes {
	char *data;
	size_t used, room;
};

void bytes_make_room(struct bytes *bytes, size_t more);
void bytes_append(struct bytes *bytes, const void *data, size_t size);

/* As compact text, with jansson's further @flags. */
void bytes_append_json(struct bytes *bytes, const json_t *json, size_t flags);

/* Removes the first @count. */
void bytes_drop(struct bytes *bytes, size_t count);
