/* SPDX-License-Identifier: BSD-2-Clause */
/* Prints the commands and their options as JSON, for the manual pages. */
#include "compat/perftest/options.h"

#include <stdio.h>

static json_t *describe_refused(void)
{
	json_t *groups = json_object();

	for (const struct refused_options *group = refused_options; group->names; group++)
		json_object_set_new(groups, group->what, json_string(group->names));
	return groups;
}

static json_t *describe_tool(const struct tool *tool)
{
	json_t *options = json_array();
	const char *group = NULL;

	for (const struct flag *flag = flags; flag->row.name; flag++) {
		char form[96];

		group = flag->group ?: group;
		if (!(flag->serves & tool->bit))
			continue;
		json_t *option = option_describe(&flag->row);

		flag_spell(flag, form, sizeof form);
		json_object_update_new(option, json_pack("{ss ss}", "group", group, "form", form));
		json_array_append_new(options, option);
	}
	return json_pack("{ss ss sb si si si si so so}", "name", tool->name, "summary", tool->summary, "old",
			 !!(tool->bit & OLD_TOOLS), "size", (int)tool->size_bytes, "count", (int)tool->count,
			 "depth", (int)tool->depth, "inline", (int)tool->inline_bytes, "options", options,
			 "refused", describe_refused());
}

int main(void)
{
	json_auto_t *all = json_array();

	for (const struct tool *tool = tools; tool->name; tool++)
		json_array_append_new(all, describe_tool(tool));
	return json_dumpf(all, stdout, 0) != 0;
}
