/* SPDX-License-Identifier: BSD-2-Clause */
/* The rules between perftest's options, and the engine's settings that follow from them. */
#pragma once

#include "compat/perftest/params.h"
#include "host/port.h"

/* What had to be worked out of options that are typed as text. */
struct extras {
	double least_bandwidth, least_rate, rate_limit; /* 0 for none */
	struct in6_addr group;				/* that this end joins, with -g */
	uint8_t *payload;				/* owned */
	size_t payload_bytes;
};

/* Refuses a conflict, with code "usage". */
int rules_check(const struct options *options, const struct perftest_params *params, struct extras *extras,
		struct error *err);

/* All but what depends on the port or the peer. It may be called again when the parameters have changed. */
void rules_fill_settings(struct settings *settings, const struct options *options,
			 const struct perftest_params *params, const struct extras *extras);

/* What changes from one size of a sweep to the next. */
void rules_fit_size(struct settings *settings, const struct options *options, const struct extras *extras,
		    uint64_t size_bytes);

/* Chooses between pacing and the path's static rate, now that the link is known. */
int rules_choose_limiter(struct settings *settings, const struct options *options,
			 const struct extras *extras, enum link link, struct error *err);

/* Messages per completion, as perftest chooses it for a whole run. */
uint64_t rules_cq_mod(const struct settings *settings, const struct options *options, uint64_t size_bytes);

/* Whether perftest would fix its poll batch although no option told it to. */
bool rules_polling_is_fixed(const struct perftest_params *params);

/* Whether this end is the client in the traffic, which --reversed makes the one that listens. */
static inline bool plays_client(const struct options *options)
{
	return (options->host != NULL) != options->reversed;
}
