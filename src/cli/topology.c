/* SPDX-License-Identifier: BSD-2-Clause */
/* The command topology. */
#include "cli/output.h"
#include "fabric/describe.h"
#include "fabric/inspect.h"
#include "fabric/read/read.h"
#include "result/result.h"

static int describe(struct output *output, const struct topology *topology, struct error *err)
{
	json_t *row = row_new("topology", json_object(), 0);

	topology_to_result(output->result, topology);
	topology_inspect(output->result, topology);
	json_array_append_new(json_object_get(output->result, "results"), row);
	return output_row(output, row, err);
}

static int run(const struct command *command, char **argv)
{
	struct output output = { 0 };
	const struct option_group groups[] = { { "Options", output_options, &output }, { 0 } };
	struct topology topology = { 0 };
	struct error err = { 0 };
	struct texts files;

	if (!command_parse(command, argv, groups, &files, 1, &err) && !files.count)
		error_set(&err, "usage", "save one with 'ibnetdiscover >FILE'", "topology needs a FILE");
	if (error_held(&err) || topology_read(&topology, files.item[0], NULL, &err) ||
	    output_open(&output, &topology_view, argv, &err)) {
		topology_close(&topology);
		return command_finish(&err);
	}
	describe(&output, &topology, &err);
	topology_close(&topology);
	return output_close(&output, &err);
}

const struct command topology_command = { "topology", "FILE",
					  "What a fabric's description holds, and what is wrong in it", run };
