/* SPDX-License-Identifier: BSD-2-Clause */
/* The memory that messages come from and go to. */
#pragma once

#include "model/settings.h"

#include <stdatomic.h>

/* It owns whole pages, all present and all zero, so registering it exposes nothing else. */
struct buffer {
	uint8_t *base; /* NULL while there is none */
	size_t bytes;
};

/* Prefers NUMA @node unless that is -1 or the user has set a policy. Counts *@progress up as it goes. */
int buffer_open(struct buffer *buffer, uint64_t bytes, enum memory_kind kind, int node,
		_Atomic uint64_t *progress, struct error *err);

/* The file's own bytes from @offset, shared with whoever else maps it. */
int buffer_map(struct buffer *buffer, uint64_t bytes, const char *path, uint64_t offset, struct error *err);

/* Gives it a pattern that does not compress, for a buffer that is sent. */
void buffer_fill(struct buffer *buffer, _Atomic uint64_t *progress);

void buffer_close(struct buffer *buffer);
