/* SPDX-License-Identifier: BSD-2-Clause */
/* Prints a bounded number of series: a few for each probed link, and the counters of each port. */
#include "watch/metrics.h"

#include "host/counters.h"
#include "report/escape.h"
#include "util/fatal.h"
#include "util/text.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_PORT_COUNTERS = 160 };

static const struct escapes label_escapes = { { ['\\'] = "\\\\", ['"'] = "\\\"", ['\n'] = "\\n" } };

struct rail_copy {
	char label[DEVICE_LABEL_BYTES];
	struct port port;
	unsigned rank;
	bool up, probing, has_stamps;
	uint64_t downs;
};

struct link_copy {
	const struct rail_copy *rail;
	char host[HOSTLIST_MAX_NAME + 1], device[DEVICE_LABEL_BYTES];
	bool agent_up, port_up;
	struct probe_stats stats;
};

struct agent_copy {
	FILE *out;
	char name[HOSTLIST_MAX_NAME + 1];
	uint64_t host_count, ports_left_out, ignored_messages;
	struct rail_copy rails[MAX_RAILS];
	struct link_copy *links;
	size_t rail_count, link_count;
};

#define for_each_copied_rail(rail, copy)                                                                     \
	for (const struct rail_copy *(rail) = (copy)->rails; (rail) < (copy)->rails + (copy)->rail_count;    \
	     (rail)++)
#define for_each_copied_link(link, copy)                                                                     \
	for (const struct link_copy *(link) = (copy)->links; (link) < (copy)->links + (copy)->link_count;    \
	     (link)++)

static void copy_rail(struct rail_copy *copy, const struct watch_rail *rail)
{
	*copy = (struct rail_copy){
		.port = rail->port,
		.rank = rail->rank,
		.up = rail->up,
		.probing = rail->endpoint != NULL,
		.has_stamps = rail->endpoint && rail->endpoint->clock_khz,
		.downs = rail->downs,
	};
	memcpy(copy->label, rail->label, sizeof copy->label);
}

static void copy_link(struct agent_copy *copy, const struct watch_peer *peer, unsigned rail)
{
	const struct watch_link *link = peer->links[rail];
	struct link_copy *to = &copy->links[copy->link_count++];

	to->rail = &copy->rails[rail];
	memcpy(to->host, peer->name, sizeof to->host);
	memcpy(to->device, link->far.device, sizeof to->device);
	to->agent_up = link->heard && !link->silent;
	to->port_up = link->far.status == PORT_UP;
	to->stats = link->window.stats;
	to->stats.unreachable &= link->next_probe_ns != 0; /* it is old news once the probes have stopped */
}

static void copy_agent(struct agent_copy *copy, struct agent *agent)
{
	agent_lock(agent);
	memcpy(copy->name, agent->name, sizeof copy->name);
	copy->host_count = agent->host_count;
	copy->ports_left_out = agent->ports_left_out;
	copy->ignored_messages = agent->ignored_messages;
	copy->rail_count = agent->rail_count;
	copy->links = new_array((size_t)agent->peer_count * agent->rail_count, struct link_copy);
	for (unsigned i = 0; i < agent->rail_count; i++) {
		copy_rail(&copy->rails[i], &agent->rails[i]);
		for_each_peer(peer, agent)
			if (peer->links[i]->probed)
				copy_link(copy, peer, i);
	}
	agent_unlock(agent);
}

static void family(const struct agent_copy *copy, const char *name, const char *type, const char *help)
{
	fprintf(copy->out, "# HELP rdmameter_%s %s\n# TYPE rdmameter_%s %s\n", name, help, name, type);
}

/* A sample is one of the start functions, any more labels, and one of the end functions. */
static void start(const struct agent_copy *copy, const char *name)
{
	fprintf(copy->out, "rdmameter_%s{agent=\"%s\"", name, copy->name);
}

static void label(const struct agent_copy *copy, const char *name, const char *value)
{
	fprintf(copy->out, ",%s=\"", name);
	escape_print(copy->out, value, &label_escapes);
	fputc('"', copy->out);
}

static void start_port(const struct agent_copy *copy, const char *name, const struct rail_copy *rail)
{
	start(copy, name);
	label(copy, "device", rail->label);
	fprintf(copy->out, ",port=\"%d\"", MAX(rail->port.number, 1));
}

static void start_peer(const struct agent_copy *copy, const char *name, const struct link_copy *link)
{
	start(copy, name);
	label(copy, "device", link->rail->label);
	label(copy, "peer_host", link->host);
}

static void start_link(const struct agent_copy *copy, const char *name, const struct link_copy *link)
{
	start_peer(copy, name, link);
	label(copy, "peer_device", link->device);
}

static void end(const struct agent_copy *copy, uint64_t value)
{
	fprintf(copy->out, "} %" PRIu64 "\n", value);
}

static void end_in_seconds(const struct agent_copy *copy, uint64_t ns)
{
	fprintf(copy->out, "} %.9f\n", (double)ns / SECOND);
}

static void print_agent(const struct agent_copy *copy)
{
	family(copy, "watch_info", "gauge", "The agent's name in its list, and its release.");
	start(copy, "watch_info");
	label(copy, "version", RDMAMETER_VERSION);
	end(copy, 1);
	family(copy, "watch_hosts", "gauge", "Hosts in the agent's list.");
	start(copy, "watch_hosts");
	end(copy, copy->host_count);
	family(copy, "watch_ports_left_out", "gauge",
	       "Ports that look like rails, but have been down or slow since the start.");
	start(copy, "watch_ports_left_out");
	end(copy, copy->ports_left_out);
	family(copy, "watch_ignored_messages_total", "counter",
	       "Messages that were malformed, late or not from a peer.");
	start(copy, "watch_ignored_messages_total");
	end(copy, copy->ignored_messages);
}

static void print_port_info(const struct agent_copy *copy, const struct rail_copy *rail)
{
	const struct port *port = &rail->port;

	start_port(copy, "port_info", rail);
	label(copy, "rail", FORMAT("%u", rail->rank));
	label(copy, "link", port->link == LINK_IP ? "" : link_names[port->link]);
	label(copy, "interface", port->interface);
	label(copy, "gid", ip_is_set(&port->gid) ? ip_show(&port->gid).text : "");
	label(copy, "clock", rail->has_stamps ? "adapter" : "host");
	end(copy, 1);
}

static void print_counters(const struct agent_copy *copy, const struct rail_copy *rail)
{
	json_auto_t *counters = counters_read(&rail->port);
	unsigned printed = 0;
	const char *name;
	json_t *value;

	json_object_foreach(counters, name, value) {
		if (printed++ == MAX_PORT_COUNTERS)
			break;
		start_port(copy, "port_counter_total", rail);
		label(copy, "counter", name);
		end(copy, json_integer_value(value));
	}
}

static void print_ports(const struct agent_copy *copy)
{
	family(copy, "port_info", "gauge", "The port's rail and address, and whose clock times its probes.");
	for_each_copied_rail(rail, copy)
		print_port_info(copy, rail);
	family(copy, "port_up", "gauge", "Whether the port is active.");
	for_each_copied_rail(rail, copy) {
		start_port(copy, "port_up", rail);
		end(copy, rail->up);
	}
	family(copy, "port_probing", "gauge", "Whether the agent has an endpoint on the port.");
	for_each_copied_rail(rail, copy) {
		start_port(copy, "port_probing", rail);
		end(copy, rail->probing);
	}
	family(copy, "port_downs_total", "counter", "Times that the agent has seen the port go down.");
	for_each_copied_rail(rail, copy) {
		start_port(copy, "port_downs_total", rail);
		end(copy, rail->downs);
	}
	family(copy, "port_rate_bytes_per_second", "gauge", "The line rate of an active port.");
	for_each_copied_rail(rail, copy) {
		if (!rail->up || !rail->port.gbps)
			continue;
		start_port(copy, "port_rate_bytes_per_second", rail);
		end(copy, (uint64_t)(rail->port.gbps * 1e9 / 8));
	}
	family(copy, "port_counter_total", "counter", "The port's error, congestion and traffic counters.");
	for_each_copied_rail(rail, copy)
		print_counters(copy, rail);
}

static void print_peers(const struct agent_copy *copy)
{
	family(copy, "peer_up", "gauge", "Whether the peer's agent replies.");
	for_each_copied_link(link, copy) {
		start_peer(copy, "peer_up", link);
		end(copy, link->agent_up);
	}
	family(copy, "peer_port_up", "gauge", "Whether the peer's agent has an active port on this rail.");
	for_each_copied_link(link, copy) {
		if (!link->agent_up)
			continue;
		start_peer(copy, "peer_port_up", link);
		end(copy, link->port_up);
	}
}

/* A link has series once the peer has named its device. */
static void print_count(const struct agent_copy *copy, const char *name, size_t offset, const char *help)
{
	family(copy, name, "counter", help);
	for_each_copied_link(link, copy) {
		if (!*link->device)
			continue;
		start_link(copy, name, link);
		end(copy, *(const uint64_t *)((const char *)&link->stats + offset));
	}
}

static void print_histogram(const struct agent_copy *copy, const struct link_copy *link)
{
	uint64_t count = 0;

	for (unsigned i = 0; i <= RTT_BUCKETS; i++) {
		count += link->stats.rtt_counts[i];
		start_link(copy, "probe_rtt_seconds_bucket", link);
		label(copy, "le", i < RTT_BUCKETS ? FORMAT("%g", (double)rtt_bounds_ns[i] / SECOND) : "+Inf");
		end(copy, count);
	}
	start_link(copy, "probe_rtt_seconds_sum", link);
	end_in_seconds(copy, link->stats.rtt_sum_ns);
	start_link(copy, "probe_rtt_seconds_count", link);
	end(copy, count);
}

static void print_probes(const struct agent_copy *copy)
{
	print_count(copy, "probes_sent_total", offsetof(struct probe_stats, sent),
		    "Probes that were answered or lost.");
	print_count(copy, "probes_lost_total", offsetof(struct probe_stats, lost),
		    "Probes with no answer while both agents were running.");
	print_count(copy, "probes_unjudged_total", offsetof(struct probe_stats, unjudged),
		    "Probes with no answer while an agent or a port was down.");
	print_count(copy, "probes_untimed_total", offsetof(struct probe_stats, untimed),
		    "Answered probes that an agent could not time, as when it waited for a CPU.");
	family(copy, "peer_reachable", "gauge", "0 while the last eight probes have all been lost.");
	for_each_copied_link(link, copy) {
		if (!*link->device)
			continue;
		start_link(copy, "peer_reachable", link);
		end(copy, !link->stats.unreachable);
	}
	family(copy, "probe_rtt_seconds", "histogram", "Round trips, less the far host's delay.");
	for_each_copied_link(link, copy)
		if (*link->device)
			print_histogram(copy, link);
	family(copy, "probe_peer_delay_seconds_total", "counter",
	       "The far host's delay in those round trips.");
	for_each_copied_link(link, copy) {
		if (!*link->device)
			continue;
		start_link(copy, "probe_peer_delay_seconds_total", link);
		end_in_seconds(copy, link->stats.delay_sum_ns);
	}
}

void metrics_print(FILE *out, struct agent *agent)
{
	struct agent_copy copy = { .out = out };

	copy_agent(&copy, agent);
	print_agent(&copy);
	print_ports(&copy);
	print_peers(&copy);
	print_probes(&copy);
	free(copy.links);
}
