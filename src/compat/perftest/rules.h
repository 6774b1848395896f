/* SPDX-License-Identifier: BSD-2-Clause */
/* The rules between perftest's options, and the engine's settings that follow from them. */
#pragma once

#include "compat/perftest/params.h"
#include "host/port.h"

/* Refuses a conflict, with code "usage", and parses the options that are typed as text. */
int rules_check(struct options *options, const struct perftest_params *params, struct error *err);

/* All but what depends on the port or the peer. It may be called again when the parameters have changed. */
void rules_fill_settings(struct settings *settings, const struct options *options,
			 const struct perftest_params *params);

/* What changes from one size of a sweep to the next. */
void rules_fit_size(struct settings *settings, const struct options *options, uint64_t size_bytes);

/* Chooses between pacing and the path's static rate, now that the link is known. */
int rules_choose_limiter(struct settings *settings, const struct options *options, enum link_type link,
			 struct error *err);

/* Messages per completion, as perftest chooses it for a whole run. */
uint64_t rules_cq_mod(const struct settings *settings, const struct options *options, uint64_t size_bytes);

/* Whether perftest would fix its poll batch although no option told it to. */
bool rules_polling_is_fixed(const struct perftest_params *params);

/* Whether this end is the client in the traffic, which --reversed makes the one that listens. */
static inline bool plays_client(const struct options *options)
{
	return (options->host != NULL) != options->reversed;
}

static inline bool uses_gid(const struct options *options, const struct port *port)
{
	return port->link != LINK_IB || options->gid_index != UNSET;
}
