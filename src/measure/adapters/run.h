/* SPDX-License-Identifier: BSD-2-Clause */
/* The test of the command adapters: each rail alone, and then all together. */
#pragma once

#include "measure/client.h"

struct adapters_request {
	struct settings settings; /* its threads and queues are those of each rail */
	uint64_t size_bytes;
	bool every_pair;
};

/* Fails if the options cannot go together. */
int adapters_check(const struct adapters_request *request, struct error *err);

/* As client_run(), and it adds the findings too. */
int adapters_run(const struct adapters_request *request, const struct destination *destination,
		 const struct observer *observer, json_t *result, bool *must_exit, struct error *err);
