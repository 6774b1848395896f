/* SPDX-License-Identifier: BSD-2-Clause */
/* Opens a fabric's description, and finds out which format it has. */
#include "fabric/read/read.h"

#include "fabric/read/formats.h"

#include <string.h>

#define WHAT_WE_READ "give the output of ibnetdiscover, Slurm's topology.conf, or a CSV list of cables"

static bool first_line(struct lines *lines)
{
	while (lines_next(lines))
		if (!is_ib_tool_warning(lines->text))
			return true;
	lines_set_error(lines, NULL, "the file is empty");
	return false;
}

static int read_any_format(struct topology *t, struct lines *lines)
{
	if (ibnetdiscover_starts(lines->text))
		return ibnetdiscover_read(t, lines);
	if (slurm_conf_starts(lines->text))
		return slurm_conf_read(t, lines);
	if (dump_fts_starts(lines->text))
		return lines_fail(lines, "give it to --routes", "this is the output of dump_fts");
	if (cable_list_starts(lines->text))
		return cable_list_read(t, lines);
	return lines_fail(lines, WHAT_WE_READ, "this does not describe a fabric: '%.60s'", lines->text);
}

int topology_read_stream(struct topology *t, FILE *in, const char *name, struct error *err)
{
	struct lines lines;

	lines_open(&lines, in, name, TOPOLOGY_MAX_BYTES, err);
	if (first_line(&lines) && !read_any_format(t, &lines) && !t->switch_count && !t->adapter_count)
		lines_set_error(&lines, NULL, "the file ends, and has named no switch or adapter");
	lines_close(&lines);
	if (error_held(err))
		return -1;
	topology_finish(t);
	return 0;
}

int routes_read_stream(struct topology *t, FILE *in, const char *name, struct error *err)
{
	struct lines lines;

	if (!t->has_guids)
		return fail(err, "usage", NULL, "--routes needs the output of ibnetdiscover as the topology");
	lines_open(&lines, in, name, ROUTES_MAX_BYTES, err);
	if (first_line(&lines))
		dump_fts_read(t, &lines);
	lines_close(&lines);
	return error_held(err) ? -1 : 0;
}

static int read_file(struct topology *t, const char *path, typeof(topology_read_stream) *read_stream,
		     struct error *err)
{
	if (strcmp(path, "-") == 0)
		return read_stream(t, stdin, "standard input", err);
	FILE *in = fopen(path, "re");

	if (!in)
		return fail(err, "usage", NULL, "cannot read %.300s: %m", path);
	int rc = read_stream(t, in, path, err);

	fclose(in);
	return rc;
}

int topology_read(struct topology *t, const char *path, const char *routes_path, struct error *err)
{
	*t = (struct topology){ 0 };
	if (path && read_file(t, path, topology_read_stream, err))
		return -1;
	return routes_path ? read_file(t, routes_path, routes_read_stream, err) : 0;
}
