/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns the agents' series into ends and links. */
#include "watch/locate/links.h"

#include "report/access.h"
#include "result/result.h"
#include "util/fatal.h"
#include "util/json.h"

#include <string.h>

/* A pair of Prometheus servers may both have a series, so the largest stands for all. */
#define PER_LINK(query) "max by (agent, device, peer_host, peer_device) (" query ")"
#define MEDIAN_RTT PER_LINK("histogram_quantile(0.5, rate(rdmameter_probe_rtt_seconds_bucket{}[]))")

static uint32_t place_of(const struct probed_links *probed, const char *key)
{
	const json_t *place = json_object_get(probed->index, key);

	return place ? (uint32_t)json_integer_value(place) : NO_INDEX;
}

static const char *end_key(char key[FORMAT_BYTES], const char *host, const char *device)
{
	return text_format(key, FORMAT_BYTES, "%.260s\n%.200s", host, device);
}

uint32_t probed_end(const struct probed_links *probed, const char *host, const char *device)
{
	return place_of(probed, end_key((char[FORMAT_BYTES]){ 0 }, host, device));
}

/* Returns the new end, or NULL if it is known or has no name. */
static json_t *add_end(struct probed_links *probed, const char *host, const char *device, json_int_t rail)
{
	if (!*host || !*device || probed_end(probed, host, device) != NO_INDEX)
		return NULL;
	json_t *end = json_pack("{so sI so}", "host", text_to_json(host), "rail",
				MAX(0, MIN(rail, FABRIC_MAX_RAILS - 1)), "device", text_to_json(device));

	json_object_set_new_nocheck(probed->index, end_key((char[FORMAT_BYTES]){ 0 }, host, device),
				    json_integer((json_int_t)json_array_size(probed->ends)));
	json_array_append_new(probed->ends, end);
	return end;
}

static void read_ends(struct probed_links *probed, struct prometheus *server, const char *query)
{
	static const char *const facts[] = { "link", "gid", "interface" };
	json_auto_t *samples = prometheus_query(server, query);

	for_each_json(sample, samples) {
		json_t *end = add_end(probed, sample_label(sample, "agent"), sample_label(sample, "device"),
				      strtol(sample_label(sample, "rail"), NULL, 10));

		for (size_t i = 0; end && i < ARRAY_SIZE(facts); i++)
			if (*sample_label(sample, facts[i]))
				json_object_set_new(end, facts[i],
						    text_to_json(sample_label(sample, facts[i])));
	}
}

/* A host that lacks a port numbers the rest differently, so it takes the numbers of a host that has them all.
 */
static void align_rails(json_t *ends)
{
	json_auto_t *ports_of_host = json_object(), *rail_of_device = json_object();
	json_int_t most = 0;

	for_each_json(end, ends) {
		json_int_t ports = integer_at(ports_of_host, text_at(end, "host")) + 1;

		json_object_set_new(ports_of_host, text_at(end, "host"), json_integer(ports));
		most = MAX(most, ports);
	}
	for_each_json(end, ends)
		if (integer_at(ports_of_host, text_at(end, "host")) == most)
			json_object_set(rail_of_device, text_at(end, "device"), json_object_get(end, "rail"));
	for_each_json(end, ends) {
		json_t *rail = json_object_get(rail_of_device, text_at(end, "device"));

		if (rail && integer_at(ports_of_host, text_at(end, "host")) < most)
			json_object_set(end, "rail", rail);
	}
}

static struct probed_link ends_of(const struct probed_links *probed, const json_t *sample)
{
	return (struct probed_link){
		probed_end(probed, sample_label(sample, "agent"), sample_label(sample, "device")),
		probed_end(probed, sample_label(sample, "peer_host"), sample_label(sample, "peer_device")),
	};
}

/* A peer that Prometheus does not scrape is known only from the links to it. */
static void read_sent(struct probed_links *probed, struct prometheus *server)
{
	json_auto_t *samples =
		prometheus_query(server, PER_LINK("increase(rdmameter_probes_sent_total{}[])"));

	probed->links = new_array(json_array_size(samples), struct probed_link);
	for_each_json(sample, samples) {
		const json_t *near = json_array_get(probed->ends, ends_of(probed, sample).from);

		add_end(probed, sample_label(sample, "peer_host"), sample_label(sample, "peer_device"),
			integer_at(near, "rail"));
		struct probed_link link = ends_of(probed, sample);

		if (link.from == NO_INDEX || link.to == NO_INDEX || link.from == link.to)
			continue;
		link.sent = sample_value(sample);
		json_object_set_new(probed->index, FORMAT("%u %u", link.from, link.to),
				    json_integer((json_int_t)probed->count));
		probed->links[probed->count++] = link;
	}
}

static void read_figures(struct probed_links *probed, struct prometheus *server, const char *query,
			 void (*take)(struct probed_link *link, double value))
{
	json_auto_t *samples = prometheus_query(server, query);

	for_each_json(sample, samples) {
		struct probed_link ends = ends_of(probed, sample);
		uint32_t place = place_of(probed, FORMAT("%u %u", ends.from, ends.to));

		if (place != NO_INDEX)
			take(&probed->links[place], sample_value(sample));
	}
}

static void take_lost(struct probed_link *link, double lost)
{
	link->lost = MIN(lost, link->sent);
}

static void take_slow_rtt(struct probed_link *link, double seconds)
{
	link->slow_rtt_ns = seconds * SECOND;
}

static void take_unreachable(struct probed_link *link, UNUSED double value)
{
	link->unreachable = true;
}

static void take_untimed(struct probed_link *link, UNUSED double value)
{
	link->untimed = true;
}

/* A short wait spoils a quick round trip and not a slow one, so the few that are left may not be typical. */
static void take_mostly_untimed(struct probed_link *link, UNUSED double value)
{
	link->untimed |= link->slow_rtt_ns > 0;
}

/* Only the probes sent are fetched for every link. Prometheus picks out the few links that the others
 * concern. */
void probed_links_read(struct probed_links *probed, struct prometheus *server, json_t *result)
{
	*probed = (struct probed_links){ json_object_get(result, "ends"), json_object() };
	read_ends(probed, server, "rdmameter_port_info{}");
	read_ends(probed, server, "last_over_time(rdmameter_port_info{}[]) unless rdmameter_port_info{}");
	align_rails(probed->ends);
	read_sent(probed, server);
	read_figures(probed, server, PER_LINK("increase(rdmameter_probes_lost_total{}[])") " > 0", take_lost);
	read_figures(probed, server, PER_LINK("rdmameter_peer_reachable{}") " == 0", take_unreachable);
	read_figures(probed, server, PER_LINK("increase(rdmameter_probe_rtt_seconds_count{}[])") " < 3",
		     take_untimed);
	read_figures(probed, server,
		     FORMAT(MEDIAN_RTT " > %.9f", (double)server->request->max_rtt_ns / SECOND),
		     take_slow_rtt);
	read_figures(probed, server,
		     PER_LINK("increase(rdmameter_probes_untimed_total{}[]) > "
			      "increase(rdmameter_probe_rtt_seconds_count{}[])"),
		     take_mostly_untimed);
}

void probed_links_close(struct probed_links *probed)
{
	json_decref(probed->index);
	free(probed->links);
}
