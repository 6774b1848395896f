/* SPDX-License-Identifier: BSD-2-Clause */
/* Prints the tables of options in docs/perftest.md, or with any argument as JSON, for the manual pages. */
#include "compat/perftest/options.h"

#include <stdio.h>
#include <string.h>

static void print_tools(unsigned serves)
{
	static const struct {
		unsigned tools;
		const char *name;
	} sets[] = { { ALL_TOOLS, "all" },	 { BW_TOOLS, "bandwidth" },
		     { LAT_TOOLS, "latency" },	 { SEND_TOOLS, "send" },
		     { WRITE_TOOLS, "write" },	 { READ_BW | READ_LAT, "read" },
		     { ATOMIC_TOOLS, "atomic" }, { WRITE_TOOLS & BW_TOOLS, "write bandwidth" } };
	const char *comma = "";

	for (size_t i = 0; i < ARRAY_SIZE(sets); i++) {
		if ((serves & sets[i].tools) == sets[i].tools) {
			printf("%s%s", comma, sets[i].name);
			serves &= ~sets[i].tools;
			comma = ", ";
		}
	}
	for (const struct tool *tool = tools; tool->name; tool++) {
		if (serves & tool->bit) {
			printf("%s`%s`", comma, tool->name);
			comma = ", ";
		}
	}
}

static void print_flag(const struct flag *flag)
{
	char form[96];

	if (flag->group)
		printf("\n### %s\n\n| Option | Commands | Meaning (default) |\n|---|---|---|\n", flag->group);
	flag_spell(flag, form, sizeof form);
	fputs("| `", stdout);
	for (const char *at = form; *at; at++)
		printf("%s%c", *at == '|' ? "\\" : "", *at);
	fputs("` | ", stdout);
	print_tools(flag->serves);
	printf(" | %s", flag->row.help);
	printf(flag->row.preset ? " (%s) |\n" : " |\n", flag->row.preset);
}

static void print_lack(const struct lack *lack)
{
	printf("| %s |", lack->what);
	for (const char *name = lack->names; *name; name = strchr(name, ' ') + 1) {
		int length = (int)strcspn(name, "/ ");

		printf(" `--%.*s`", length, name);
		if (name[length] == '/')
			printf(" (`-%c`)", name[length + 1]);
	}
	puts(" |");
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
	return json_pack("{ss ss sb si si si si so}", "name", tool->name, "summary", tool->summary, "old",
			 !!(tool->bit & OLD_TOOLS), "size", (int)tool->size_bytes, "count", (int)tool->count,
			 "depth", (int)tool->depth, "inline", (int)tool->inline_bytes, "options", options);
}

static int print_json(void)
{
	json_t *all = json_array();

	for (const struct tool *tool = tools; tool->name; tool++)
		json_array_append_new(all, describe_tool(tool));
	int rc = json_dumpf(all, stdout, 0);

	json_decref(all);
	return rc != 0;
}

int main(int argc, char **argv)
{
	(void)argv;
	if (argc > 1)
		return print_json();
	for (const struct flag *flag = flags; flag->row.name; flag++)
		print_flag(flag);
	puts("\n### Refused by name\n\n| For | Options |\n|---|---|");
	for (const struct lack *lack = lacks; lack->names; lack++)
		print_lack(lack);
	return 0;
}
