/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Prints the options of every command and of cmtime as JSON. A command names its tables only in its
 * call of command_parse(), so each is started, and the linker sends that call here, from where it never
 * returns.
 */
#include "cli/main.h"
#include "compat/cmtime/arguments.h"

#include <setjmp.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __wrap_main(void);
__typeof__(command_parse) __wrap_command_parse;
__typeof__(command_parse_many) __wrap_command_parse_many;

static json_t *described;
static jmp_buf next_command;

static json_t *describe_groups(const struct option_group *groups)
{
	json_t *options = json_array();

	for (const char *title = ""; groups->table; groups++) {
		title = groups->title ?: title;
		for_each_option(row, groups->table) {
			if (!group_offers(groups, row))
				continue;
			json_t *option = option_describe(row);

			json_object_set_new(option, "group", json_string(title));
			json_array_append_new(options, option);
		}
	}
	return options;
}

int __wrap_command_parse(const struct command *command, char **argv, const struct option_group *groups,
			 struct texts *operands, unsigned most_operands, struct error *err)
{
	(void)argv, (void)operands, (void)most_operands, (void)err;
	json_array_append_new(described,
			      json_pack("{ss ss ss so}", "name", command->name, "operands", command->operands,
					"summary", command->summary, "options", describe_groups(groups)));
	longjmp(next_command, 1);
}

int __wrap_command_parse_many(const struct command *command, char **argv, const struct option_group *groups,
			      const char **operands, unsigned most_operands, struct error *err)
{
	(void)operands;
	return __wrap_command_parse(command, argv, groups, NULL, most_operands, err);
}

static bool describe(const struct command *command)
{
	if (setjmp(next_command))
		return true;
	command->run(command, (char *[]){ "rdmameter", (char *)command->name, "--help", NULL });
	fprintf(stderr, "%s did not call command_parse()\n", command->name);
	return false;
}

int __wrap_main(void)
{
	json_t *cmtime = describe_groups((const struct option_group[]){ { .table = cmtime_options }, { 0 } });

	described = json_array();
	for (size_t i = 0; i < command_count; i++)
		if (!describe(commands[i]))
			return EXIT_FAILED;
	json_t *all = json_pack("{so so}", "commands", described, "cmtime", cmtime);
	int rc = json_dumpf(all, stdout, 0);

	json_decref(all);
	return rc ? EXIT_FAILED : EXIT_DONE;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
