/* SPDX-License-Identifier: BSD-2-Clause */
/* Instant queries to Prometheus's HTTP API, all for one moment. */
#pragma once

#include "cli/locate_url.h"

#include <curl/curl.h>

struct prometheus {
	CURL *curl;
	const struct url_request *request;
	char *shown_url; /* without any password */
	char moment[64];
	struct error *err; /* once it holds a failure, every query gives no samples */
};

/* Settles the moment by Prometheus's own clock. Close it also if this fails. */
int prometheus_open(struct prometheus *server, const char *url, const struct url_request *request,
		    struct error *err);
void prometheus_close(struct prometheus *server);

/* In @query, {} or a last ,} takes --match, and [] takes --span. Returns the samples, or NULL. */
json_t *prometheus_query(struct prometheus *server, const char *query);

const char *sample_label(const json_t *sample, const char *name);

/* 0 if it is no finite number. */
double sample_value(const json_t *sample);
