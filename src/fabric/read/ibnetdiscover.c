/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the output of ibnetdiscover: its records, also with -f and -g, and the lines of -p. */
#include "fabric/read/formats.h"
#include "util/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* One end of a cable, as a line gives it. */
struct ib_port {
	bool on_switch;
	uint64_t guid; /* a switch's, or the port's of an adapter */
	uint64_t number, lid, model;
	char name[NODE_NAME_BYTES];
};

struct ib_reader {
	struct topology *topology;
	struct lines *lines;
	uint64_t model; /* the last devid= */
	bool in_record; /* @node is the record's */
	struct ib_port node;
	bool has_record[TOPOLOGY_MAX_SWITCHES];
	bool any_record;
	uint32_t adapter_records; /* the ports that were listed in their adapter's own record */
};

/* The take functions skip white space, and go past what they look for if it is next. */
static bool take(const char **at, const char *word)
{
	const char *start = *at + strspn(*at, " \t");

	if (strncasecmp(start, word, strlen(word)) != 0)
		return false;
	*at = start + strlen(word);
	return true;
}

static bool take_number(const char **at, int base, uint64_t *value)
{
	const char *start = *at + strspn(*at, " \t");
	char *end;

	if (!isxdigit((unsigned char)*start))
		return false;
	*value = strtoull(start, &end, base);
	*at = end;
	return end > start;
}

static bool take_any(const char **at, const char *const *words)
{
	while (*words && !take(at, *words))
		words++;
	return *words;
}

/* From the first @quote to the last, since a name may hold one. */
static bool take_name(const char **at, char quote, char name[static NODE_NAME_BYTES])
{
	const char *first = strchr(*at, quote), *last = strrchr(*at, quote);

	if (first == last)
		return false;
	text_format(name, NODE_NAME_BYTES, "%.*s", (int)(last - first - 1), first + 1);
	*at = last + 1;
	return true;
}

/* 4xNDR, or 4x NDR. A speed that we do not know leaves the rate unknown. */
static bool take_rate(const char **at, struct cable_rate *rate)
{
	static const char *const speeds[] = { "SDR", "DDR", "QDR", "FDR10", "FDR",
					      "EDR", "HDR", "NDR", "XDR",   NULL };
	static const float lane_gbps[] = { 2, 4, 8, 10, 13.64F, 25, 50, 100, 200 };
	uint64_t lanes = 0;
	char speed[8];

	if (!take(at, "???") && !(take_number(at, 10, &lanes) && take(at, "x")))
		return false;
	*at += strspn(*at, " ");
	text_format(speed, sizeof speed, "%.*s", (int)strcspn(*at, " \t"), *at);
	*at += strcspn(*at, " \t");
	int known = text_find(speeds, speed);

	if (known >= 0 && lanes <= 12) {
		rate->gbps = (float)lanes * lane_gbps[known];
		text_format(rate->text, sizeof rate->text, "%ux%s", (unsigned)lanes, speeds[known]);
	}
	return true;
}

/* "node7 mlx5_0" and "node7 HCA-1" name a host. An adapter that was never told has its maker's name. */
static void split_description(char *text, struct fabric_adapter *adapter)
{
	static const char *const no_names[] = { "localhost", "localhost.localdomain", "(none)", "ubuntu",
						NULL };
	char *rest, *host = strtok_r(text, " ", &rest), *device = strtok_r(NULL, " ", &rest);
	bool like_a_device = device && (strchr(device, '_') || strncasecmp(device, "HCA-", 4) == 0);

	if (!host || (strtok_r(NULL, " ", &rest) && !like_a_device))
		return;
	adapter->device = device;
	if (text_find(no_names, host) < 0)
		adapter->host = host;
}

/* @far is the switch that it is cabled to, or NULL. */
static int add_adapter(struct ib_reader *r, struct ib_port *port, const struct switch_port *far,
		       struct cable_rate rate)
{
	struct fabric_adapter adapter = { port->name,
					  .guid = port->guid,
					  .lid = (uint16_t)port->lid,
					  .model = (uint32_t)port->model,
					  .in_switch = strstr(port->name, "Aggregation Node"),
					  .leaf = far ? far->owner : NO_INDEX,
					  .rate = rate };
	char words[NODE_NAME_BYTES];
	uint32_t index;

	if (!adapter.in_switch)
		split_description(TEXT_COPY(words, port->name), &adapter);
	if (far)
		TEXT_COPY(adapter.leaf_port, far->name);
	return topology_add_adapter(r->topology, &adapter, &index, r->lines->err);
}

static int add_link(struct ib_reader *r, struct ib_port ends[static 2], struct cable_rate rate)
{
	struct switch_port ports[2] = { { .rate = rate }, { .rate = rate } };
	struct error *err = r->lines->err;

	for (int i = 0; i < 2; i++) {
		if (ends[i].number > UINT8_MAX || !ends[i].guid)
			return lines_fail(r->lines, NULL, "a GUID is 0, or a port's number is above 255");
		text_format(ports[i].name, sizeof ports[i].name, "%u", (unsigned)ends[i].number);
		if (ends[i].on_switch &&
		    topology_add_switch(r->topology, ends[i].guid, ends[i].name, &ports[i].owner, err))
			return lines_place_error(r->lines);
	}
	if (ends[0].on_switch && ends[1].on_switch && topology_add_cable(r->topology, ports, ports + 1, err))
		return lines_place_error(r->lines);
	for (int i = 0; i < 2; i++)
		if (!ends[i].on_switch &&
		    add_adapter(r, &ends[i], ends[!i].on_switch ? &ports[!i] : NULL, rate))
			return lines_place_error(r->lines);
	return 0;
}

static int refuse_line(struct ib_reader *r)
{
	const char *text = r->lines->text;

	return lines_fail(r->lines, NULL, "this is not a line of ibnetdiscover, or it is cut short: '%.100s'",
			  text + strspn(text, "\t"));
}

/* "S-0002c90200400098" */
static bool take_node(const char **at, struct ib_port *port)
{
	if (!take(at, "\""))
		return false;
	port->on_switch = take(at, "S-");
	if (!port->on_switch && !take(at, "H-") && !take(at, "R-"))
		return false;
	return take_number(at, 16, &port->guid) && take(at, "\"");
}

/* [7], then a chassis' [ext 3], then an adapter's (e09d7303007a4bd8). */
static bool take_port(const char **at, struct ib_port *port)
{
	uint64_t on_chassis;

	if (!take(at, "[") || !take_number(at, 10, &port->number) || !take(at, "]"))
		return false;
	if (take(at, "[ext") && !(take_number(at, 10, &on_chassis) && take(at, "]")))
		return false;
	return !take(at, "(") || (take_number(at, 16, &port->guid) && take(at, ")"));
}

static int read_record_start(struct ib_reader *r, const char *at)
{
	uint64_t ports;
	uint32_t index;

	r->node = (struct ib_port){ .model = r->model };
	if (!take_number(&at, 10, &ports) || !take_node(&at, &r->node) || !take_name(&at, '"', r->node.name))
		return refuse_line(r);
	r->in_record = r->any_record = true;
	if (!r->node.on_switch)
		return 0;
	if (topology_add_switch(r->topology, r->node.guid, r->node.name, &index, r->lines->err))
		return lines_place_error(r->lines);
	r->has_record[index] = true;
	return 0;
}

static int read_record_port(struct ib_reader *r, const char *at)
{
	struct ib_port ends[2] = { r->node };
	struct cable_rate rate = { 0 };

	if (!r->in_record || !take_port(&at, &ends[0]) || !take_node(&at, &ends[1]) ||
	    !take_port(&at, &ends[1]) || !take(&at, "#"))
		return refuse_line(r);
	if (take(&at, "lid"))
		take_number(&at, 10, &ends[0].lid);
	if (!take_name(&at, '"', ends[1].name))
		return refuse_line(r);
	if (take(&at, "lid"))
		take_number(&at, 10, &ends[1].lid);
	take_rate(&at, &rate);
	r->adapter_records += !r->node.on_switch;
	return add_link(r, ends, rate);
}

/* SW  1719 10 0x7cfe9003009ce5b0 */
static bool take_listed_port(const char **at, struct ib_port *port)
{
	port->on_switch = take(at, "SW");
	return (port->on_switch || take(at, "CA") || take(at, "RT")) && take_number(at, 10, &port->lid) &&
	       take_number(at, 10, &port->number) && take_number(at, 16, &port->guid);
}

/* A line of -p: PORT RATE - PORT ( 'NAME' - 'NAME' ), or PORT RATE 'NAME' if it has no cable. */
static int read_listed_port(struct ib_reader *r, const char *at)
{
	static const char between[] = "' - '";
	struct ib_port ends[2] = { 0 };
	struct cable_rate rate = { 0 };
	uint32_t index;

	if (!take_listed_port(&at, &ends[0]) || !take_rate(&at, &rate))
		return refuse_line(r);
	bool cabled = take(&at, "-");

	if ((cabled && !take_listed_port(&at, &ends[1])) || !take_name(&at, '\'', ends[0].name))
		return refuse_line(r);
	if (!cabled) {
		if (ends[0].on_switch &&
		    topology_add_switch(r->topology, ends[0].guid, ends[0].name, &index, r->lines->err))
			return lines_place_error(r->lines);
		return 0;
	}
	char *joint = strstr(ends[0].name, between);

	if (!joint)
		return refuse_line(r);
	TEXT_COPY(ends[1].name, joint + strlen(between));
	*joint = 0;
	return add_link(r, ends, rate);
}

static const char *const headings[] = { "vendid=",	     "sysimgguid=", "switchguid=", "caguid=",
					"rtguid=",	     "Chassis ",    "Hostname:",   "DR path ",
					"Non-Chassis Nodes", NULL };

static bool take_record_start(const char **at)
{
	const char *rest = *at;

	if (!take_any(&rest, (const char *const[]){ "Switch", "Ca", "Rt", NULL }) ||
	    !isblank((unsigned char)*rest) || !isdigit((unsigned char)rest[strspn(rest, " \t")]))
		return false;
	*at = rest;
	return true;
}

bool is_ib_tool_warning(const char *line)
{
	return take(&line, "ibwarn:") || strstr(line, "; umad (") || strstr(line, "; mad (");
}

static int read_line(struct ib_reader *r)
{
	const char *at = r->lines->text, *listed = at;

	if (take_listed_port(&listed, &(struct ib_port){ 0 }))
		return read_listed_port(r, at);
	if (at[strspn(at, " \t")] == '[')
		return read_record_port(r, at);
	if (take_record_start(&at))
		return read_record_start(r, at);
	if (take(&at, "devid=") && take_number(&at, 16, &r->model))
		return 0;
	return take_any(&at, headings) || is_ib_tool_warning(at) ? 0 : refuse_line(r);
}

bool ibnetdiscover_starts(const char *line)
{
	const char *listed = line;

	return take_listed_port(&listed, &(struct ib_port){ 0 }) || take_any(&line, headings) ||
	       take_record_start(&line);
}

int ibnetdiscover_read(struct topology *t, struct lines *lines)
{
	struct ib_reader reader = { t, lines };

	t->format = "ibnetdiscover";
	do {
		if (read_line(&reader))
			return -1;
	} while (lines_next(lines));
	for (uint32_t i = 0; reader.any_record && i < t->switch_count; i++)
		if (!reader.has_record[i])
			return lines_fail(lines, NULL, "the file is cut short: switch %s has no record",
					  t->switches[i].name);
	if (reader.any_record && reader.adapter_records < t->adapter_count)
		return lines_fail(lines, NULL, "the file is cut short: %u of %u adapters have no record",
				  t->adapter_count - reader.adapter_records, t->adapter_count);
	return error_held(lines->err) ? -1 : 0;
}
