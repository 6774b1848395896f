/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the files and folders that a command names. */
#pragma once

#include "config/option.h"

enum { SOURCES_MAX = 4096 };

/* Two arrays in step. They are the caller's to free, even after a failure. */
struct sources {
	json_t *names, *results;
};

/*
 * A folder stands for the files in it. If @merged it is one result with the rows of them all, and each row
 * that is no matrix gets its result's "path".
 */
int sources_read(struct sources *sources, const struct texts *paths, bool merged, struct error *err);
int sources_read_many(struct sources *sources, const char *const *paths, size_t count, bool merged,
		      struct error *err);

const char *source_name(const struct sources *sources, size_t index);
void sources_free(struct sources *sources);
