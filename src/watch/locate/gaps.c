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

/* A tenth fewer scrapes than the typical agent. Scrapes are staggered, so one fewer means nothing. */
#define SCRAPES "max by (agent) (count_over_time(rdmameter_watch_info{}[]))"
#define TYPICAL_SCRAPES "scalar(quantile(0.5, " SCRAPES "))"
#define PARTLY_ABSENT SCRAPES " < " TYPICAL_SCRAPES " * 0.9 <= " TYPICAL_SCRAPES " - 2"

/* Prometheus takes a sample to hold for so long, and thus shows no shorter gap. */
#define LOOKBACK_NS (300 * SECOND)

enum { STEPS_OF_A_SPAN = 20 };

static const struct gap {
	const char *query, *host_label;
	const char *code, *message, *remedy;
} gaps[] = {
	{ "max by (agent) (last_over_time(rdmameter_watch_info{}[])) unless " FRESH_AGENTS, "agent", "stale",
	  "Prometheus has no fresh data from", "check that the agent runs there, and Prometheus's targets" },
	{ PARTLY_ABSENT " and " FRESH_AGENTS, "agent", "no_data", "part of that span has no data from",
	  "give a shorter --span" },
	{ "max by (peer_host) (rdmameter_peer_up{} == 0)", "peer_host", "agent_down",
	  "the other agents have no reply from the agent on",
	  "check that it runs, has the same --hosts, and that UDP to its --port passes" },
	{ "max by (agent) (rdmameter_port_probing{} == 0 and rdmameter_port_up{} == 1)", "agent", "unprobed",
	  "an active port cannot be probed on", "the agent's log there says why" },
	{ "max by (peer_host) (rdmameter_peer_port_up{} == 0)", "peer_host", "unprobed",
	  "a rail that its peers have is down or missing on",
	  "'rdmameter adapters --list' there shows its ports" },
	{ "max by (agent) (rdmameter_watch_ports_left_out{} > 0)", "agent", "unprobed",
	  "a port that looks like a rail has been down or slow since the agent started on",
	  "bring it up, or give the agent the rails with --device" },
	{ "max by (agent) (rdmameter_port_counter_total{counter='link_downed',} == 255)", "agent",
	  "unmeasured", "link_downed has stopped at its maximum, which hides a short flap, on",
	  "check the cable, and reset the counters with 'perfquery -R'" },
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

/* A time with no data from any agent, as before they were installed or while Prometheus was down. */
static void report_empty_time(json_t *result, struct prometheus *server)
{
	static const char query[] = "sum_over_time(absent(rdmameter_watch_info{})";
	unsigned long long span_ms = server->request->span_ns / MILLISECOND;
	unsigned long long step_ms = span_ms / STEPS_OF_A_SPAN;
	double steps = query_number(server, FORMAT("%s[%llums:%llums])", query, span_ms, step_ms));

	if (steps > 1 && steps * (double)(step_ms * MILLISECOND) > LOOKBACK_NS)
		not_judged_add(result, "no_data", "give a shorter --span",
			       text_to_json(FORMAT("Prometheus has no data for about %.0f%% of that span",
						   100 * MIN(steps / STEPS_OF_A_SPAN, 1))));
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
	if (seen && server->request->span_ns > LOOKBACK_NS)
		report_empty_time(result, server);
	for (size_t i = 0; i < ARRAY_SIZE(gaps); i++)
		report_gap(result, server, &gaps[i]);
}
