/* SPDX-License-Identifier: BSD-2-Clause */
/* Warns of a faster port that the chosen path does not use. */
#include "host/path_warnings.h"

#include "result/result.h"
#include "util/text.h"

/* Whether the other end has a port that could have served with @port, so that only a probe ruled it out. */
static bool has_partner(const struct path_choice *c, const struct port_filter *filter,
			const struct port *port, const struct port *used)
{
	const struct port_filter *other = filter == &c->near ? &c->far : &c->near;

	for_each_port(peer, other->inventory)
		if (filter_passes(filter, port) && filter_passes(other, peer) && !choice_drawback(c, port) &&
		    !choice_drawback(c, peer) && choice_can_talk(c, port, peer) && port_outranks(peer, used))
			return true;
	return false;
}

/* Why @port, which has no partner, is not used. The answer may be in @text. */
static const char *explain_unused(const struct path_choice *c, const struct port_filter *filter,
				  const struct port *port, char *text, size_t room)
{
	const struct inventory *other = filter == &c->near ? c->far.inventory : c->near.inventory;

	if (*port->unusable)
		return text_format(text, room, "it %s", port->unusable);
	if (!port_is_active(port))
		return text_format(text, room, "it is %s", port->state);
	if (port->link != LINK_IP && port->gid_index < 0)
		return "it has no GID in this network namespace";
	if (!filter_has_gid(filter, port))
		return text_format(text, room, "it has no GID %d", (int)filter->gid);
	if (!filter_has_address(filter, port))
		return "it has no IP address, which rdma_cm needs";
	return choice_drawback(c, port)
		       ?: text_format(text, room, "%s has no usable port of that kind and speed",
				      other->host);
}

static struct port_name with_rate(const struct port *port)
{
	struct port_name name = port_name(port);

	if (*port->adapter)
		TEXT_COPY(name.text, port->adapter);
	if (port->gbps)
		text_append(name.text, sizeof name.text, " (%g Gb/s)", port->gbps);
	return name;
}

static const char faster_remedy[] = "run 'rdmameter doctor', or name the port that you mean with --device";

/* The fastest port of one end stands for all that outrank the one in use. */
static void warn_of_end(const struct path_choice *c, const struct port_filter *filter,
			const struct port *used, json_t *result)
{
	const struct port *fastest = used;
	char reason[160];

	for_each_port(port, filter->inventory) {
		if (port_is_interface(port) || !port_outranks(port, used) || port_outranks(fastest, port))
			continue;
		int order = port_outranks(port, fastest) ? -1 : port_compare_names(port, fastest);

		if (order < 0 || (!order && filter_requirements_met(filter, port) >
						    filter_requirements_met(filter, fastest)))
			fastest = port;
	}
	if (fastest != used && !has_partner(c, filter, fastest, used))
		result_warn_of(result, "faster_port", faster_remedy, "%s uses %s and not %s: %s",
			       filter->inventory->host, with_rate(used).text, with_rate(fastest).text,
			       explain_unused(c, filter, fastest, reason, sizeof reason));
}

/*
 * A port that is down tells no true rate. An uncabled second port is common, but when most ports are down,
 * what is left may well be the management port.
 */
static void warn_of_down(const struct inventory *inventory, const struct port *used, json_t *result)
{
	const struct port *first = NULL, *last = NULL;
	unsigned up = 0, down = 0;

	for_each_port(port, inventory) {
		if (port->link == LINK_IP || *port->unusable || (last && port_is_same(last, port)))
			continue;
		last = port;
		if (port_is_active(port)) {
			up++;
			continue;
		}
		down++;
		if (!first || port_compare_names(port, first) < 0)
			first = port;
	}
	if (down > up && !*used->adapter)
		result_warn_of(
			result, "faster_port", faster_remedy,
			"%s uses %s, but %s and %u more of its ports are not active, and may be faster",
			inventory->host, with_rate(used).text, port_name(first).text, down - 1);
}

void path_search_warn(const struct path_search *search, const struct path *path, json_t *result)
{
	const struct path_failure *first = search->failures;
	const char *others = search->failure_count > 1
				     ? FORMAT("; %u pairs of ports failed in all", search->failure_count)
				     : "";
	struct path_choice c;

	choice_init(&c, search);
	if (choice_is_automatic(&c) && !c.near.over_ip) {
		warn_of_end(&c, &c.near, &path->near, result);
		warn_of_end(&c, &c.far, &path->far, result);
		warn_of_down(search->near, &path->near, result);
		warn_of_down(search->far, &path->far, result);
	}
	if (search->failure_count)
		result_warn_of(result, "faster_port", faster_remedy,
			       "the test runs from %s to %s, and not from %s to %s: %s%s",
			       with_rate(&path->near).text, with_rate(&path->far).text,
			       with_rate(first->near).text, with_rate(first->far).text, first->reason,
			       others);
}
