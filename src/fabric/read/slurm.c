/* SPDX-License-Identifier: BSD-2-Clause */
/* Slurm's view of a fabric: topology.conf, with trees or blocks, and each task's SLURM_TOPOLOGY_ADDR. */
#include "fabric/read/slurm.h"

#include "fabric/read/formats.h"
#include "util/fatal.h"
#include "util/hostlist.h"
#include "util/text.h"

#include <string.h>

enum conf_key { SWITCH_NAME, BLOCK_NAME, NODES, SWITCHES, LINK_SPEED, BLOCK_SIZES, KEY_COUNT };

static const char *const keys[] = { "SwitchName", "BlockName",	"Nodes", "Switches",
				    "LinkSpeed",  "BlockSizes", NULL };

struct conf_reader {
	struct topology *topology;
	struct lines *lines;
	char *joined; /* a line and those that continue it */
	bool defined[TOPOLOGY_MAX_SWITCHES];
	uint32_t first_named_on[TOPOLOGY_MAX_SWITCHES];
};

/* Returns the key that @text starts with, or -1, and where its value starts. */
static int key_at(const char *text, size_t *value_at)
{
	size_t start = strspn(text, " \t"), length = strcspn(text + start, " \t=");
	size_t equals = start + length + strspn(text + start + length, " \t");

	if (text[equals] != '=')
		return -1;
	*value_at = equals + 1 + strspn(text + equals + 1, " \t");
	return text_find(keys, FORMAT("%.*s", (int)length, text + start));
}

bool slurm_conf_starts(const char *line)
{
	return key_at(line, &(size_t){ 0 }) >= 0;
}

static int split_line(struct conf_reader *r, char *values[static KEY_COUNT])
{
	for (char *at = r->joined; *(at += strspn(at, " \t"));) {
		size_t value_at = 0;
		int key = key_at(at, &value_at);

		if (key < 0)
			return lines_fail(r->lines, "the keys are SwitchName, Switches, BlockName and Nodes",
					  "'%.60s' is not a key of topology.conf with its value", at);
		at += value_at;
		bool quoted = *at == '"';

		values[key] = at + quoted;
		at = values[key] + strcspn(values[key], quoted ? "\"" : " \t");
		if (*at)
			*at++ = 0;
	}
	return 0;
}

static int add_host(struct topology *t, uint32_t leaf, const char *host, struct error *err)
{
	struct fabric_adapter adapter = { (char *)host, (char *)host, .leaf = leaf };

	return topology_add_adapter(t, &adapter, &(uint32_t){ 0 }, err);
}

static int add_child(struct topology *t, uint32_t parent, const char *name, uint32_t *child,
		     struct error *err)
{
	if (topology_add_switch(t, 0, name, child, err))
		return -1;
	if (*child == parent)
		return fail(err, "usage", NULL, "%.100s is below itself", name);
	return topology_add_cable(t, &(struct switch_port){ *child }, &(struct switch_port){ parent }, err);
}

static int add_members(struct conf_reader *r, uint32_t parent, enum conf_key key, const char *list)
{
	struct error *err = r->lines->err;
	struct hostlist members = { 0 };
	int rc = list ? hostlist_expand(&members, list, err) : 0;

	for (size_t i = 0; !rc && i < members.count; i++) {
		uint32_t child = parent;

		if (key == NODES)
			rc = add_host(r->topology, parent, members.names[i], err);
		else
			rc = add_child(r->topology, parent, members.names[i], &child, err);
		if (!rc && !r->first_named_on[child])
			r->first_named_on[child] = (uint32_t)r->lines->number;
	}
	hostlist_close(&members);
	return rc ? lines_place_error(r->lines) : 0;
}

/* A backslash at its end continues a line. */
static int join_lines(struct conf_reader *r)
{
	size_t used = 0;
	bool goes_on;

	do {
		char *text = r->lines->text;

		text[strcspn(text, "#")] = 0;
		text = text_strip(text, "");
		size_t length = strlen(text);

		goes_on = length && text[length - 1] == '\\';
		length -= goes_on;
		if (used + length >= TOPOLOGY_MAX_LINE_BYTES)
			return lines_fail(r->lines, NULL, "it is longer than 1 MiB, the most that is read");
		memcpy(r->joined + used, text, length);
		used += length;
	} while (goes_on && lines_next(r->lines));
	r->joined[used] = 0;
	return error_held(r->lines->err) ? -1 : 0;
}

static int read_line(struct conf_reader *r)
{
	char *values[KEY_COUNT] = { 0 };
	uint32_t index;

	if (join_lines(r) || split_line(r, values))
		return -1;
	const char *name = values[SWITCH_NAME] ?: values[BLOCK_NAME];

	if (!name && values[BLOCK_SIZES])
		return 0;
	if (!name || !*name)
		return lines_fail(r->lines, NULL, "it has no SwitchName or BlockName");
	if (topology_add_switch(r->topology, 0, name, &index, r->lines->err))
		return lines_place_error(r->lines);
	if (r->defined[index])
		return lines_fail(r->lines, NULL, "%.100s is defined twice", name);
	r->defined[index] = true;
	if (add_members(r, index, NODES, values[NODES]))
		return -1;
	return add_members(r, index, SWITCHES, values[SWITCHES]);
}

int slurm_conf_read(struct topology *t, struct lines *lines)
{
	struct conf_reader reader = { t, lines, new_array(TOPOLOGY_MAX_LINE_BYTES, char) };

	t->format = "slurm";
	t->logical = true;
	while (!read_line(&reader) && lines_next(lines))
		;
	free(reader.joined);
	for (uint32_t i = 0; i < t->switch_count && !error_held(lines->err); i++) {
		if (!reader.defined[i]) {
			lines->number = reader.first_named_on[i];
			lines_set_error(lines, NULL, "no line defines the switch %s", t->switches[i].name);
		}
	}
	return error_held(lines->err) ? -1 : 0;
}

/* spine.leaf.node, from the top down. With no topology plugin it is the node's name alone. */
static int add_address(struct topology *t, const char *host, const char *address, struct error *err)
{
	uint32_t above = NO_INDEX;

	for (const char *dot; (dot = strchr(address, '.')); address = dot + 1) {
		const char *name = FORMAT("%.*s", (int)(dot - address), address);

		if (strcmp(address, host) == 0)
			break;
		if (!*name)
			continue;
		if (above == NO_INDEX ? topology_add_switch(t, 0, name, &above, err)
				      : add_child(t, above, name, &above, err))
			return -1;
	}
	return above == NO_INDEX ? 0 : add_host(t, above, host, err);
}

int topology_from_ends(struct topology *t, const json_t *ends, struct error *err)
{
	const json_t *end;
	size_t i;

	*t = (struct topology){ .format = "slurm", .logical = true };
	json_array_foreach(ends, i, end)
		if (add_address(t, text_at(end, "host"), text_at(end, "topology_addr"), err))
			return -1;
	topology_finish(t);
	return 0;
}
