/* SPDX-License-Identifier: BSD-2-Clause */
/* `locate URL`: its options, and the plug-in that asks Prometheus, since libcurl is slow to load. */
#pragma once

#include "config/option.h"
#include "fabric/in_result.h"

struct url_request {
	uint64_t span_ns, max_rtt_ns;
	const char *until, *match;
};

extern const struct option_row url_options[];

struct prometheus_plugin {
	const char *version; /* it must match the program */
	int (*locate)(const char *url, const struct url_request *request, const struct topology *topology,
		      json_t *result, struct link_counts *counts, struct error *err);
};

bool is_url(const char *source);

/* Fails if an option was given that only a URL takes. */
int url_options_unused(const struct url_request *request, struct error *err);

/* Gives @result its ends, its findings and what could not be judged. */
int locate_url(const char *url, const struct url_request *request, const struct topology *topology,
	       json_t *result, struct link_counts *counts, struct error *err);
