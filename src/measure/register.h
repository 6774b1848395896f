/* SPDX-License-Identifier: BSD-2-Clause */
/* The test register: it times registering and deregistering one buffer, by size and kind. */
#pragma once

#include "measure/client.h"

/* Each combination is measured. */
struct register_plan {
	struct list sizes, kinds, pages, pagings; /* the last three are places in the lists of names */
	struct amount work;			  /* each ends at whichever comes first */
	struct settings settings;
};

extern const char *const register_kind_names[], *const register_pages_names[], *const register_paging_names[];

/* As client_run(), but there is no far end. */
int register_run(const struct register_plan *plan, const struct observer *observer, json_t *result,
		 bool *must_exit, struct error *err);
