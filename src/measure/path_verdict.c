/* SPDX-License-Identifier: BSD-2-Clause */
/* Says what a probe's result shows, and what to do about it. */
#include "measure/path_verdict.h"

#include "util/text.h"

const char *probe_end_name(const struct session *s, int end)
{
	if (s->role.dials && end == END_FAR)
		return s->theirs.host;
	return !s->role.dials && end == END_NEAR ? "the client" : s->ours.host;
}

/* Returns false if no leg of @legs was dropped. */
static bool name_direction(const struct session *s, const struct leg legs[2], bool either_way, char *text,
			   size_t room)
{
	int from = legs[END_NEAR].state == LEG_DROPPED ? END_NEAR : END_FAR;

	*text = '\0';
	if (either_way || legs[!from].state == LEG_DROPPED)
		text_append(text, room, "%s between %s and %s", either_way ? "one way or both" : "both ways",
			    probe_end_name(s, END_NEAR), probe_end_name(s, END_FAR));
	else
		text_append(text, room, "from %s to %s", probe_end_name(s, from), probe_end_name(s, !from));
	return legs[from].state == LEG_DROPPED;
}

static const char *filter_remedy(enum link_type link)
{
	if (link == LINK_ROCE_V2)
		return "let UDP port 4791 through every firewall and switch on the way, and check the VLAN "
		       "and traffic class";
	if (link == LINK_IB)
		return "check the partition key, the service level and the subnet manager's routes";
	return "check the firewalls, and the switches' filters and VLANs";
}

static int fail_filtered(const struct session *s, const struct device *device, const char *direction,
			 struct error *verdict)
{
	const struct in6_addr *address = s->role.dials ? &device->peer.address : &device->port.address;
	const struct in6_addr *control = s->role.dials ? &s->theirs.control : &s->ours.control;
	const char *remedy = filter_remedy(device->port.link);
	const char *packets = device->port.link == LINK_IP ? "packets" : "RDMA packets";

	if (ip_is_set(address) && ip_equal(address, control))
		return fail(
			verdict, "packets_dropped", remedy,
			"%s are dropped %s, while ordinary traffic such as ping works: our TCP connection "
			"to %s passes",
			packets, direction, ip_show(address).text);
	return fail(verdict, "packets_dropped", remedy,
		    "%s are dropped %s; TCP works between the hosts, but on another address", packets,
		    direction);
}

int probe_judge(const struct session *s, const struct probe_result *result, struct error *verdict)
{
	const struct error *error = &result->error;
	const struct leg *full = result->legs[PACKET_FULL];
	char direction[200];

	if (name_direction(s, result->legs[PACKET_SMALL], result->reliable, direction, sizeof direction))
		return fail_filtered(s, &result->rail->device, direction, verdict);
	if (name_direction(s, full, false, direction, sizeof direction))
		return fail(verdict, "large_packets_dropped",
			    "raise the MTU of every switch and router on the way, or lower that of both "
			    "interfaces; --mtu tries a smaller one",
			    "only large packets are dropped %s: %s passes and %s does not", direction,
			    show_bytes(SMALL_BYTES).text, show_bytes(full[END_NEAR].size_bytes).text);
	if (error_held(error))
		return fail(
			verdict, "probe_failed",
			*error->remedy
				? error->remedy
				: "check that the ports' addresses can ping each other, and the kernel log",
			"packets could not be tried: at %s, %s", probe_end_name(s, error->end),
			error->message);
	if (full[END_NEAR].state != LEG_ARRIVED || full[END_FAR].state != LEG_ARRIVED)
		return fail(verdict, "packets_dropped", "look for drops in the switches' counters",
			    "small packets passed between %s and %s, and then stopped",
			    probe_end_name(s, END_NEAR), probe_end_name(s, END_FAR));
	return 0;
}

void probe_judge_reach(const struct session *s, const struct probe_result *result, struct error *verdict)
{
	const struct error *error = &result->error;
	char direction[200];

	if (error_held(error))
		error_set(verdict, "probe_failed", error->remedy, "at %s, %s", probe_end_name(s, error->end),
			  error->message);
	else if (name_direction(s, result->legs[PACKET_SMALL], result->reliable, direction, sizeof direction))
		error_set(verdict, "packets_dropped", NULL, "a probe's packets were dropped %s", direction);
}

bool probe_explain(const struct session *s, const struct probe_result *result, struct error *failure)
{
	const struct port *port = &result->rail->device.port;
	struct error cause = { 0 };

	if (probe_judge(s, result, &cause) == 0)
		return false;
	text_append(failure->message, sizeof failure->message, "; a probe%s then found that %s",
		    s->node.rail_count > 1 ? FORMAT(" of %s", port_name(port).text) : "", cause.message);
	if (!error_is(&cause, "probe_failed") || *result->error.remedy)
		TEXT_COPY(failure->remedy, cause.remedy);
	return true;
}
