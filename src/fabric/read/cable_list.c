/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads a CSV list with a line for each cable, as a spreadsheet saves it. Its first line names the columns.
 */
#include "fabric/read/formats.h"
#include "util/text.h"

#include <csv.h>
#include <ctype.h>
#include <string.h>

#define HEADING "its first line must name the columns: switch,port,peer,peer_port,kind and perhaps gbps"
#define DELIMITERS ",;\t"
#define NO_BREAK_SPACE "\xc2\xa0"

enum cable_column { SWITCH, PORT, PEER, PEER_PORT, KIND, GBPS, COLUMN_COUNT };
enum { MOST_FIELDS = 256 };

static const char *const titles[] = { "switch", "port", "peer", "peer-port", "kind", "gbps", NULL };

struct list_reader {
	struct topology *topology;
	struct lines *lines;
	bool has_heading, any_text;
	int8_t column_of[MOST_FIELDS]; /* for each field of a line, its column or -1 */
	unsigned field, columns_found;
	char cells[COLUMN_COUNT]
		  [NODE_NAME_BYTES]; /* as they are, so that names that are not UTF-8 stay apart */
};

bool cable_list_starts(const char *line)
{
	return strpbrk(line, DELIMITERS);
}

/* The first outside quotation marks. */
static unsigned char delimiter_of(const char *line)
{
	bool quoted = false;

	for (; *line; line++) {
		quoted ^= *line == '"';
		if (!quoted && strchr(DELIMITERS, *line))
			return (unsigned char)*line;
	}
	return ',';
}

/* Text that was pasted from a web page has no-break spaces. */
static char *strip_field(char *text)
{
	for (char *space = text; (space = strstr(space, NO_BREAK_SPACE));) {
		*space = ' ';
		memmove(space + 1, space + 2, strlen(space + 2) + 1);
	}
	return text_strip(text, "");
}

static void read_title(struct list_reader *r, char *title)
{
	for (char *space; (space = strchr(title, ' '));)
		*space = '-';
	int column = text_find(titles, title);

	r->column_of[r->field] = (int8_t)column;
	if (column >= 0)
		r->columns_found |= 1U << column;
}

static void read_field(void *field, size_t length, void *reader)
{
	struct list_reader *r = reader;
	char *text = strip_field(FORMAT("%.*s", (int)length, length ? (char *)field : ""));

	if (r->field == MOST_FIELDS)
		return;
	r->any_text |= *text != 0;
	if (!r->has_heading)
		read_title(r, text);
	else if (r->column_of[r->field] >= 0)
		text_format(r->cells[r->column_of[r->field]], NODE_NAME_BYTES, "%s", text);
	r->field++;
}

/* 400, 400G, 400 Gb/s or 12,5. */
static int read_rate(struct list_reader *r, struct cable_rate *rate)
{
	char *text = r->cells[GBPS], *comma = strchr(text, ','), *unit;

	if (!*text)
		return 0;
	if (comma)
		*comma = '.';
	rate->gbps = strtof(text, &unit);
	unit += strspn(unit, " ");
	if (!(rate->gbps > 0 && rate->gbps < 1e6F) || (*unit && tolower((unsigned char)*unit) != 'g'))
		return fail(r->lines->err, "usage", NULL, "'%.40s' is not a rate in Gb/s", text);
	text_format(rate->text, sizeof rate->text, "%g Gb/s", rate->gbps);
	return 0;
}

static int add_host(struct list_reader *r, const struct switch_port *near)
{
	char *host = r->cells[PEER], *device = r->cells[PEER_PORT];
	struct fabric_adapter adapter = { FORMAT("%.120s%s%.120s", host, *device ? " " : "", device), host,
					  device, .leaf = near->owner, .rate = near->rate };

	if (topology_switch_by_name(r->topology, host) != NO_INDEX)
		return fail(r->lines->err, "usage", NULL, "%.100s is a host here, and a switch above", host);
	TEXT_COPY(adapter.leaf_port, near->name);
	return topology_add_adapter(r->topology, &adapter, &(uint32_t){ 0 }, r->lines->err);
}

static int add_cable(struct list_reader *r)
{
	struct switch_port near = { 0 }, far = { 0 };
	struct error *err = r->lines->err;

	for (enum cable_column column = 0; column < GBPS; column++)
		if (!*r->cells[column] && column != PEER_PORT)
			return fail(err, "usage", NULL, "its %s is empty", titles[column]);
	if (read_rate(r, &near.rate) ||
	    topology_add_switch(r->topology, 0, r->cells[SWITCH], &near.owner, err))
		return -1;
	TEXT_COPY(near.name, r->cells[PORT]);
	if (strcasecmp(r->cells[KIND], "host") == 0)
		return add_host(r, &near);
	if (strcasecmp(r->cells[KIND], "switch") != 0)
		return fail(err, "usage", NULL, "its kind is '%.40s', and must be host or switch",
			    r->cells[KIND]);
	far.rate = near.rate;
	TEXT_COPY(far.name, r->cells[PEER_PORT]);
	if (topology_add_switch(r->topology, 0, r->cells[PEER], &far.owner, err))
		return -1;
	return topology_add_cable(r->topology, &near, &far, err);
}

static void check_heading(struct list_reader *r)
{
	for (enum cable_column column = 0; column < GBPS; column++)
		if (!(r->columns_found & 1U << column))
			lines_set_error(r->lines, HEADING, "as a list of cables, it lacks the column '%s'",
					column == PEER_PORT ? "peer_port" : titles[column]);
	r->has_heading = true;
}

static void end_line(int ending UNUSED, void *reader)
{
	struct list_reader *r = reader;
	bool blank = true;

	for (enum cable_column column = 0; column < COLUMN_COUNT; column++)
		blank &= !*r->cells[column];
	if (!r->has_heading && r->any_text)
		check_heading(r);
	else if (!blank && !error_held(r->lines->err) && add_cable(r))
		lines_place_error(r->lines);
	r->field = 0;
	memset(r->cells, 0, sizeof r->cells);
}

static int is_padding(unsigned char byte)
{
	return byte == ' ';
}

int cable_list_read(struct topology *t, struct lines *lines)
{
	struct list_reader reader = { t, lines };
	struct csv_parser parser;

	t->format = "csv";
	memset(reader.column_of, -1, sizeof reader.column_of);
	csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
	csv_set_delim(&parser, delimiter_of(lines->text));
	csv_set_space_func(&parser, is_padding);
	csv_set_blk_size(&parser, MIB);
	bool more = strncasecmp(lines->text, "sep=", 4) != 0 || lines_next(lines);

	for (; more; more = lines_next(lines)) {
		size_t length = strlen(lines->text);

		lines->text[length++] = '\n';
		if (csv_parse(&parser, lines->text, length, read_field, end_line, &reader) < length)
			lines_set_error(lines, NULL, "a quotation mark is out of place");
	}
	if (!error_held(lines->err) && csv_fini(&parser, read_field, end_line, &reader))
		lines_set_error(lines, NULL, "the file ends inside quotation marks");
	csv_free(&parser);
	return error_held(lines->err) ? -1 : 0;
}
