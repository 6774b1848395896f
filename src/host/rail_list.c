/* SPDX-License-Identifier: BSD-2-Clause */
/* Sorts a host's ports into rails and those that are left out. */
#include "host/rail_list.h"

#include "host/adapters.h"
#include "host/identity.h"
#include "host/sysfs.h"
#include "result/result.h"
#include "util/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool can_carry(const struct port *port)
{
	return !*port->unusable && port_is_active(port) && (port->link == LINK_IP || port->gid_index >= 0);
}

static bool same_link(const struct port *a, const struct port *b)
{
	if (a->link == LINK_IP && b->link == LINK_IP)
		return strncmp(a->device, b->device, strcspn(a->device, "/") + 1) == 0;
	return a->link == b->link || (port_is_roce(a) && port_is_roce(b));
}

static bool is_of_kind(const struct port *port, const struct port *kind)
{
	return can_carry(port) && same_link(port, kind) && port->gbps == kind->gbps;
}

/* Of a port's GIDs, the one that is likeliest to be used stands for it. */
static int gid_rank(const struct port *port)
{
	return 8 * can_carry(port) + 4 * !ip_is_link_local(&port->address) +
	       2 * (port->link != LINK_ROCE_V1) + ip_is_v4(&port->address);
}

static int by_name(const void *a, const void *b)
{
	return strverscmp(port_name(*(const struct port *const *)a).text,
			  port_name(*(const struct port *const *)b).text);
}

/* Returns how many there are. */
static unsigned list_ports(const struct port **ports, const struct inventory *inventory)
{
	unsigned count = 0;

	for_each_port(port, inventory) {
		unsigned at = 0;

		if (port_is_interface(port))
			continue;
		while (at < count && !port_is_same(ports[at], port))
			at++;
		if (at == count)
			ports[count++] = port;
		else if (gid_rank(port) > gid_rank(ports[at]))
			ports[at] = port;
	}
	qsort(ports, count, sizeof(const struct port *), by_name);
	return count;
}

/* Of two kinds with one rate, the fabric is the one with more ports, or else InfiniBand. */
static const struct port *fastest_kind(const struct port *const *ports, unsigned count)
{
	const struct port *best = NULL;
	unsigned most = 0;

	for (unsigned i = 0; i < count; i++) {
		unsigned alike = 0;

		if (!can_carry(ports[i]) || (best && port_outranks(best, ports[i])))
			continue;
		for (unsigned j = 0; j < count; j++)
			alike += is_of_kind(ports[j], ports[i]);
		if (!best || port_outranks(ports[i], best) || alike > most ||
		    (alike == most && ports[i]->link == LINK_IB)) {
			best = ports[i];
			most = alike;
		}
	}
	return best;
}

void rail_list_find(struct rail_list *list, const struct inventory *inventory)
{
	const struct port *ports[MAX_PORTS];
	unsigned count = list_ports(ports, inventory);
	const struct port *kind = fastest_kind(ports, count);

	list->count = list->left_out_count = 0;
	for (unsigned i = 0; i < count; i++) {
		if (kind && is_of_kind(ports[i], kind) && list->count < MAX_RAILS)
			list->rails[list->count++] = ports[i];
		else
			list->left_out[list->left_out_count++] = ports[i];
	}
}

const char *rail_list_reason(const struct rail_list *list, const struct port *port, char *text, size_t room)
{
	if (*port->unusable)
		return text_format(text, room, "%s", port->unusable);
	if (!port_is_active(port))
		return text_format(text, room, "is %s", port->state);
	if (!can_carry(port))
		return text_format(text, room, "has no GID in this network namespace");
	if (port->gbps != list->rails[0]->gbps)
		return text_format(text, room, "has %g Gb/s", port->gbps);
	if (!same_link(port, list->rails[0]))
		return text_format(text, room, "has another kind of link");
	return text_format(text, room, "is past the limit of %d rails", MAX_RAILS);
}

void rail_list_warn(const struct rail_list *list, const char *host, int end, json_t *result)
{
	struct error warning = { .end = end };
	char ports[900] = "", reason[128];

	for (unsigned i = 0; i < list->left_out_count; i++)
		text_append(ports, sizeof ports, "%s%s %s", i ? ", " : "", port_name(list->left_out[i]).text,
			    rail_list_reason(list, list->left_out[i], reason, sizeof reason));
	if (!*ports)
		return;
	error_set(&warning, "ports_left_out", "to measure another port, name it with --device",
		  "left out on %s: %s", host, ports);
	result_warn(result, &warning);
}

void rail_list_read_boards(struct inventory *inventory)
{
	for (struct port *port = inventory->ports; port < inventory->ports + inventory->port_count; port++) {
		if (port_is_interface(port))
			continue;
		port->identity = adapter_identify(port);
		sysfs_text(port->card, sizeof port->card, "class/infiniband/%s/sys_image_guid",
			   adapter_name(port));
	}
}

void rail_list_read_serials(struct inventory *inventory)
{
	for (struct port *port = inventory->ports; port < inventory->ports + inventory->port_count; port++)
		adapter_read_serial(port, &port->identity);
}

/* mlx5_3 and mlx5_12 have one form, and mlx5_an0 another. */
static struct port_name form_of_name(const struct port *port)
{
	struct port_name form = { "" };
	char *to = form.text;

	for (const char *from = port->device; *from; from++)
		if (!isdigit((unsigned char)*from))
			*to++ = *from;
	return form;
}

/* EFA gives every adapter the GUID 0. */
static bool same_card(const struct port *a, const struct port *b)
{
	return strcmp(a->device, b->device) == 0 ||
	       (a->card[strspn(a->card, "0:")] && strcmp(a->card, b->card) == 0);
}

static bool same_model(const struct port *a, const struct port *b)
{
	return strcmp(a->identity.board_id, b->identity.board_id) == 0 &&
	       strcmp(form_of_name(a).text, form_of_name(b).text) == 0;
}

static unsigned rails_on_card(const struct rail_list *list, const struct port *port)
{
	unsigned count = 0;

	for (unsigned i = 0; i < list->count; i++)
		count += same_card(port, list->rails[i]);
	return count;
}

/* A card's second port is often unused, but not on a host where another card has two rails. */
static bool is_spare_port(const struct rail_list *list, const struct port *port)
{
	unsigned own = rails_on_card(list, port);

	for (unsigned i = 0; i < list->count; i++)
		if (rails_on_card(list, list->rails[i]) > own)
			return false;
	return own > 0;
}

static bool is_like_rails(const struct rail_list *list, const struct port *port)
{
	if (strcmp(port->unusable, PORT_LACKS_NODE) == 0 || strcmp(port->unusable, PORT_LACKS_SRD) == 0)
		return false;
	for (unsigned i = 0; i < list->count; i++) {
		const struct port *rail = list->rails[i];
		bool is_slower = same_link(port, rail) && port->gbps < rail->gbps;

		if (same_model(port, rail) && (!can_carry(port) || is_slower))
			return true;
	}
	return false;
}

/* A port with no link states a rate that means nothing, so there only the number of such ports tells. */
static bool outweighs_rails(const struct rail_list *list, const struct port *port)
{
	unsigned down = 0;

	if (strcmp(port->state, "down") != 0)
		return strcmp(port->unusable, PORT_LACKS_SRD) != 0 && port->gbps > list->rails[0]->gbps;
	for (unsigned i = 0; i < list->left_out_count; i++)
		down += !port_is_active(list->left_out[i]) && same_model(port, list->left_out[i]);
	return down >= list->count;
}

enum left_out_kind rail_list_classify(const struct rail_list *list, const struct port *port,
				      const struct inventory *inventory)
{
	bool carries_control = ip_is_set(&port->address) && ip_equal(&port->address, &inventory->control);

	if (!list->count)
		return LEFT_OUT_WHOLE_FABRIC;
	if (carries_control || is_spare_port(list, port))
		return LEFT_OUT_OTHER;
	if (is_like_rails(list, port))
		return LEFT_OUT_LIKE_RAILS;
	return outweighs_rails(list, port) ? LEFT_OUT_WHOLE_FABRIC : LEFT_OUT_OTHER;
}

bool rail_list_has_counterpart(const struct inventory *host, const struct port *port)
{
	struct rail_list list;

	rail_list_find(&list, host);
	for (unsigned i = 0; i < list.count; i++)
		if (port_is_same(list.rails[i], port))
			return true;
	return false;
}
