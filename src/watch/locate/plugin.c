/* SPDX-License-Identifier: BSD-2-Clause */
/* The plug-in for `locate URL`: judges the probed links, and has location name the parts at fault. */
#include "fabric/link_fault.h"
#include "fabric/revise.h"
#include "report/access.h"
#include "report/outcome.h"
#include "result/result.h"
#include "util/fatal.h"
#include "util/json.h"
#include "watch/locate/gaps.h"
#include "watch/locate/links.h"
#include "watch/probes.h"

#include <string.h>

/* Loss and delay have no common scale, so every bad link that is not dead has one score. */
#define BAD_SCORE 0.5F
#define LIMIT_SCORE 0.75F
#define WHOLE_RAIL 0.9

enum { LEAST_PROBES = 5, LEAST_LINKS_OF_A_RAIL = 6 };

struct url_verdict {
	json_t *result;
	struct fabric fabric;
	struct probed_links probed;
	bool *left_out; /* for each end: a finding already accounts for its bad links */
};

static bool is_lossy(const struct probed_link *link)
{
	return link->lost >= LOSSY_PROBES && link->lost > LOSSY_SHARE * link->sent;
}

static bool is_bad(const struct probed_link *link)
{
	return link->unreachable || is_lossy(link) || (link->slow_rtt_ns && !link->untimed);
}

static json_t *end_at(const struct url_verdict *v, uint32_t end)
{
	return json_array_get(v->probed.ends, end);
}

/* The adapter also counts a flap that is over before the agent looks. */
static void blame_ports_that_were_down(struct url_verdict *v, struct prometheus *server)
{
	static const char query[] =
		"max by (agent, device) (last_over_time(rdmameter_port_up{}[]) and on (agent, device) "
		"(min_over_time(rdmameter_port_up{}[]) == 0 or increase(rdmameter_port_downs_total{}[]) > 0 "
		"or increase(rdmameter_port_counter_total{counter='link_downed',}[]) > 0))";
	json_auto_t *samples = prometheus_query(server, query);

	for_each_json(sample, samples) {
		uint32_t end =
			probed_end(&v->probed, sample_label(sample, "agent"), sample_label(sample, "device"));

		if (end == NO_INDEX)
			continue;
		const char *host = text_at(end_at(v, end), "host");
		json_t *finding = adapter_cable_to_json(v->fabric.topology, v->fabric.ends[end].adapter);
		const char *message =
			FORMAT("%s (%s, rail %u) %s", host, text_at(end_at(v, end), "device"),
			       v->fabric.ends[end].rail,
			       sample_value(sample) ? "lost its link: the port went down, and is up again"
						    : "cannot be reached: the port is down");

		object_add(finding, "{ss s[s] s[i] si ss so ss}", "kind", "unreachable", "hosts", host,
			   "ends", end, "rail", v->fabric.ends[end].rail, "code", "port_down", "message",
			   text_to_json(message), "remedy",
			   "check the cable, the switch and, on InfiniBand, the subnet manager");
		append_at(v->result, "findings", finding);
		v->left_out[end] = true;
	}
}

/* With a topology its links stay in, since one switch may be the cause. */
static void blame_rail(struct url_verdict *v, uint32_t rail)
{
	json_t *hosts = json_array(), *ends = json_array();

	for (uint32_t end = 0; end < v->fabric.end_count; end++) {
		if (v->fabric.ends[end].rail != rail)
			continue;
		json_array_append(hosts, json_object_get(end_at(v, end), "host"));
		json_array_append_new(ends, json_integer(end));
		v->left_out[end] |= !v->fabric.topology->switch_count;
	}
	append_at(v->result, "findings",
		  json_pack("{ss so so si so ss}", "kind", "slow_rail", "hosts", hosts, "ends", ends, "rail",
			    rail, "message",
			    text_to_json(FORMAT("Rail %u has loss or delay on nearly all its links", rail)),
			    "remedy", "check that rail's switches, and its adapters' settings"));
}

static void blame_rails(struct url_verdict *v)
{
	struct link_counts rails[FABRIC_MAX_RAILS] = { 0 };

	for (const struct probed_link *link = v->probed.links; link < v->probed.links + v->probed.count;
	     link++) {
		rails[v->fabric.ends[link->from].rail].links++;
		rails[v->fabric.ends[link->from].rail].bad += is_bad(link);
	}
	for (uint32_t rail = 0; rail < v->fabric.rail_count; rail++)
		if (rails[rail].links >= LEAST_LINKS_OF_A_RAIL &&
		    (double)rails[rail].bad >= WHOLE_RAIL * (double)rails[rail].links)
			blame_rail(v, rail);
}

static float score_of(const struct probed_link *link)
{
	if (link->unreachable)
		return 0;
	return is_bad(link) ? BAD_SCORE : 1;
}

/* A link with a little loss is not bad, but neither may it clear a part that is losing probes. */
static void locate_the_rest(struct url_verdict *v, struct link_counts *counts)
{
	struct measured_link *links = new_array(v->probed.count, struct measured_link);
	size_t count = 0;

	for (const struct probed_link *link = v->probed.links; link < v->probed.links + v->probed.count;
	     link++) {
		bool bad = is_bad(link);

		if (!bad && link->sent < LEAST_PROBES)
			continue;
		counts->links++;
		counts->bad += bad;
		if (v->left_out[link->from] || v->left_out[link->to] || (!bad && link->lost))
			continue;
		links[count++] = (struct measured_link){ link->from, link->to, score_of(link), .alone = true,
							 .round_trip = true };
	}
	locate_links(v->result, &v->fabric, links, count, LIMIT_SCORE, "probes");
	free(links);
}

static void report_thin_links(const struct url_verdict *v)
{
	size_t few = 0, untimed = 0;

	for (const struct probed_link *link = v->probed.links; link < v->probed.links + v->probed.count;
	     link++) {
		if (is_bad(link) || v->left_out[link->from] || v->left_out[link->to])
			continue;
		if (link->sent < LEAST_PROBES)
			few++;
		else if (link->untimed)
			untimed++;
	}
	if (few)
		not_judged_add(v->result, "unmeasured", "give a longer --span",
			       text_to_json(FORMAT("links with under %d probes in that span: %zu",
						   LEAST_PROBES, few)));
	if (untimed)
		not_judged_add(v->result, "starved", "give the agents a higher priority than the jobs",
			       text_to_json(FORMAT("links whose round trips the agents could not time: %zu",
						   untimed)));
}

/* The figures behind the findings. */
static void list_bad_links(const struct url_verdict *v)
{
	json_t *list = json_array();

	for (const struct probed_link *link = v->probed.links; link < v->probed.links + v->probed.count;
	     link++)
		if (is_bad(link))
			json_array_append_new(
				list, json_pack("{si si sI sI so*}", "from", link->from, "to", link->to,
						"sent", (json_int_t)MIN(link->sent + 0.5, 1e15), "lost",
						(json_int_t)MIN(link->lost + 0.5, 1e15), "p50_ns",
						link->slow_rtt_ns ? json_real(link->slow_rtt_ns) : NULL));
	json_object_set_new(v->result, "bad_links", list);
}

static void hide_password(json_t *result, const char *url, const char *shown_url)
{
	for_each_at(word, result, "command_line")
		if (shown_url && strchr(url, '@') && strcmp(json_string_value(word) ?: "", url) == 0)
			json_string_set(word, shown_url);
}

static void judge(struct url_verdict *v, struct prometheus *server, const struct topology *topology,
		  struct link_counts *counts)
{
	fabric_join(&v->fabric, topology, v->probed.ends);
	v->left_out = new_array(v->fabric.end_count, bool);
	gaps_to_result(v->result, server);
	blame_ports_that_were_down(v, server);
	blame_rails(v);
	locate_the_rest(v, counts);
	report_thin_links(v);
	list_bad_links(v);
	result_list_drain(v->result);
	free(v->left_out);
	fabric_close(&v->fabric);
}

static int locate_from_prometheus(const char *url, const struct url_request *request,
				  const struct topology *topology, json_t *result, struct link_counts *counts,
				  struct error *err)
{
	struct url_verdict verdict = { result };
	struct prometheus server;

	*counts = (struct link_counts){ 0 };
	if (prometheus_open(&server, url, request, err) == 0)
		probed_links_read(&verdict.probed, &server, result);
	hide_password(result, url, server.shown_url);
	if (!error_held(err))
		judge(&verdict, &server, topology, counts);
	probed_links_close(&verdict.probed);
	prometheus_close(&server);
	return error_held(err) ? -1 : 0;
}

__attribute__((visibility("default")))
const struct prometheus_plugin prometheus_plugin = { RDMAMETER_VERSION, locate_from_prometheus };
