/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks Prometheus for each reason why a host or a port may have gone unwatched. */
#include "watch/locate/gaps.h"

#include "report/access.h"
#include "report/outcome.h"
#include "util/fatal.h"
#include "util/hostlist.h"
#include "util/text.h"

/* A failed scrape ends a series at once. The age is for a Prometheus that has itself stopped scraping. */
#define FRESH_AGENTS "max by (agent) (time() - timestamp(rdmameter_watch_info{}) < 150)"

/* Under half as many scrapes as the typical agent, and at least eight fewer. */
#define SCRAPES "max by (agent) (count_over_time(rdmameter_watch_info{}[]))"
#define TYPICAL_SCRAPES "scalar(quantile(0.5, " SCRAPES "))"
#define MOSTLY_ABSENT SCRAPES " < " TYPICAL_SCRAPES " / 2 <= " TYPICAL_SCRAPES " - 8"

static const struct gap {
	const char *query, *host_label;
	const char *code, *message, *remedy;
} gaps[] = {
	{ "max by (agent) (last_over_time(rdmameter_watch_info{}[])) unless " FRESH_AGENTS, "agent", "stale",
	  "Prometheus has no fresh data from", "check that the agent runs there, and Prometheus's targets" },
	{ MOSTLY_ABSENT " and " FRESH_AGENTS, "agent", "no_data", "most of that span has no data from",
	  "give a shorter --span" },
	{ "max by (peer_host) (rdmameter_peer_up{} == 0)", "peer_host", "agent_down",
	  "the other agents have no reply from the agent on",
	  "check that it runs, has the same --hosts, and that UDP to its --port passes" },
	{ "max by (agent) (rdmameter_port_probing{} == 0 and rdmameter_port_up{} == 1)", "agent", "unprobed",
	  "an active port cannot be probed on", "the agent's log there says why" },
	{ "max by (peer_host) (rdmameter_peer_port_up{} == 0)", "peer_host", "unprobed",
	  "a rail that its peers have is down or missing on",
	  "'rdmameter adapters --list' there shows its ports" },
};

static void report_gap(json_t *result, struct prometheus *server, const struct gap *gap)
{
	json_auto_t *samples = prometheus_query(server, gap->query);
	const char **hosts = new_array(json_array_size(samples), const char *);
	size_t count = 0;

	for_each_json(sample, samples)
		hosts[count++] = sample_label(sample, gap->host_label);
	if (count) {
		char *list = hostlist_compress(hosts, count);

		not_judged_add(result, gap->code, gap->remedy,
			       text_to_json(FORMAT("%s %s", gap->message, list)));
		free(list);
	}
	free(hosts);
}

static double query_number(struct prometheus *server, const char *query)
{
	json_auto_t *samples = prometheus_query(server, query);

	return sample_value(json_array_get(samples, 0));
}

void gaps_to_result(json_t *result, struct prometheus *server)
{
	static const char remedy[] = "add every agent to Prometheus's targets, and check --match";
	double listed = query_number(server, "max(last_over_time(rdmameter_watch_hosts{}[]))");
	double seen =
		query_number(server, "count(max by (agent) (last_over_time(rdmameter_watch_info{}[])))");

	if (error_held(server->err))
		return;
	if (!seen)
		not_judged_add(result, "no_data", remedy,
			       json_string("Prometheus has no data from any agent in that span"));
	else if (seen < listed)
		not_judged_add(
			result, "no_data", remedy,
			text_to_json(FORMAT("Prometheus has data from only %.0f of the %.0f listed hosts",
					    seen, listed)));
	for (size_t i = 0; i < ARRAY_SIZE(gaps); i++)
		report_gap(result, server, &gaps[i]);
}
