/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the output of dump_fts or ibroute: for each switch, the port by which each LID is reached. */
#include "fabric/read/formats.h"
#include "util/fatal.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#define SAME_FABRIC "save ibnetdiscover and dump_fts at the same time, on the same subnet"
enum { LIDS = 65536, PORT_NUMBERS = 256 };

struct lid_owner {
	uint32_t adapter; /* NO_INDEX for a switch's LID, or an unknown one */
	uint64_t guid;	  /* as this file last gave it, which counts for more than the topology's LIDs */
};

struct fts_reader {
	struct topology *topology;
	struct lines *lines;
	struct lid_owner *lids;
	struct fabric_switch *sw;
	uint8_t places[PORT_NUMBERS]; /* from the number of one of its ports to an entry of its routes */
	bool unfinished;
};

bool dump_fts_starts(const char *line)
{
	return strncasecmp(line, "Unicast lids", strlen("Unicast lids")) == 0;
}

static int start_table(struct fts_reader *r)
{
	const struct topology *t = r->topology;
	const char *at = strstr(r->lines->text, " guid 0x");
	uint64_t guid = at ? strtoull(at + strlen(" guid "), NULL, 16) : 0;
	uint32_t index = topology_switch_by_guid(t, guid);

	if (!at)
		return lines_fail(r->lines, NULL, "the switch's GUID is missing");
	if (index == NO_INDEX)
		return lines_fail(r->lines, SAME_FABRIC, "the topology has no switch 0x%016" PRIx64, guid);
	r->sw = &t->switches[index];
	if (!r->sw->routes)
		r->sw->routes = new_array(t->adapter_count, uint8_t);
	memset(r->places, 0, sizeof r->places);
	for (uint32_t i = 0; i < r->sw->port_count; i++)
		r->places[strtoul(t->ports[r->sw->ports[i]].name, NULL, 10) % PORT_NUMBERS] =
			(uint8_t)(i + 1);
	r->unfinished = true;
	return 0;
}

/* 0x0001 017 : (Channel Adapter portguid 0x0000000000100001: 'node1 mlx5_0'); -n stops after the port. */
static int read_entry(struct fts_reader *r)
{
	char *after_lid, *at;
	unsigned long lid = strtoul(r->lines->text, &after_lid, 16), port = strtoul(after_lid, &at, 10);

	if (!r->sw || at == after_lid || lid >= LIDS || port >= PORT_NUMBERS)
		return lines_fail(r->lines, NULL, "this is not a LID and a port: '%.60s'", r->lines->text);
	struct lid_owner *owner = &r->lids[lid];
	const char *named = strstr(at, "portguid ");
	uint64_t guid = named ? strtoull(named + strlen("portguid "), NULL, 16) : 0;

	/* Rails that are subnets of their own use the same LIDs. */
	if (guid && guid != owner->guid)
		*owner = (struct lid_owner){ topology_adapter_by_guid(r->topology, guid), guid };
	/* With an LMC a port has several LIDs. The first is the one that is dialled. */
	if (owner->adapter != NO_INDEX && !r->sw->routes[owner->adapter])
		r->sw->routes[owner->adapter] = r->places[port];
	return 0;
}

static int read_line(struct fts_reader *r)
{
	const char *text = r->lines->text;

	if (text[0] == '0' && tolower((unsigned char)text[1]) == 'x')
		return read_entry(r);
	if (dump_fts_starts(text))
		return start_table(r);
	if (strstr(text, "lids dumped")) {
		r->unfinished = false;
		return 0;
	}
	if (r->sw && (strncmp(text, "Lid ", 4) == 0 || strncmp(text, "Port ", 5) == 0))
		return 0;
	if (is_ib_tool_warning(text))
		return 0;
	return lines_fail(r->lines, "give the output of dump_fts",
			  "this is not part of a table of routes: '%.60s'", text);
}

int dump_fts_read(struct topology *t, struct lines *lines)
{
	struct fts_reader reader = { t, lines, new_array(LIDS, struct lid_owner) };

	for (uint32_t lid = 0; lid < LIDS; lid++)
		reader.lids[lid].adapter = NO_INDEX;
	for (uint32_t i = 0; i < t->adapter_count; i++)
		if (t->adapters[i].lid)
			reader.lids[t->adapters[i].lid].adapter = i;
	while (!read_line(&reader) && lines_next(lines))
		;
	free(reader.lids);
	if (reader.unfinished)
		lines_set_error(lines, NULL, "the file is cut short, in the table of %s", reader.sw->name);
	t->has_routes = !error_held(lines->err);
	return t->has_routes ? 0 : -1;
}
