/* SPDX-License-Identifier: BSD-2-Clause */
/* Loads the plug-in for `locate URL`. */
#include "cli/locate_url.h"

#include <dlfcn.h>
#include <string.h>

#define AT(field) .offset = offsetof(struct url_request, field)
#define TIME(field, least, most) OPTION_NUMBER, AT(field), UNIT_NS, (least), (most), .value = "TIME"

/* clang-format off */
const struct option_row url_options[] = {
	{ "span", TIME(span_ns, SECOND, 366 * 86400ULL * SECOND), .preset = "5min", .help = "How far back the probes count" },
	{ "until", OPTION_TEXT, AT(until), .value = "MOMENT", .help = "The span's end, as 2026-03-04T05:06:00Z or Unix time (now)" },
	{ "match", OPTION_TEXT, AT(match), .value = "LABELS", .help = "Only the series with these labels, as cluster=\"east\"" },
	{ "max-rtt", TIME(max_rtt_ns, MICROSECOND, 200 * MILLISECOND), .preset = "1ms", .help = "A link is slow if its median round trip is longer" },
	{ 0 },
};
/* clang-format on */

bool is_url(const char *source)
{
	return strncasecmp(source, "http://", 7) == 0 || strncasecmp(source, "https://", 8) == 0;
}

int url_options_unused(const struct url_request *request, struct error *err)
{
	for_each_option(option, url_options)
		if (!option_is_default(option, request))
			return fail(err, "usage", NULL, "--%s needs the URL of Prometheus, and not a file",
				    option->name);
	return 0;
}

int locate_url(const char *url, const struct url_request *request, const struct topology *topology,
	       json_t *result, struct link_counts *counts, struct error *err)
{
	void *library = dlopen("rdmameter-prometheus.so", RTLD_NOW | RTLD_LOCAL);
	const struct prometheus_plugin *plugin = library ? dlsym(library, "prometheus_plugin") : NULL;

	if (!plugin)
		return fail(err, "no_watch",
			    "install the package rdmameter-watch, or build rdmameter with libcurl",
			    "cannot load the Prometheus plug-in: %s", dlerror());
	if (strcmp(plugin->version, RDMAMETER_VERSION) != 0)
		return fail(err, "no_watch", "reinstall rdmameter",
			    "the Prometheus plug-in is of version %.20s", plugin->version);
	return plugin->locate(url, request, topology, result, counts, err);
}
