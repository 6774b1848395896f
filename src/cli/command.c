/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads a command's arguments, and prints its help and its errors. */
#include "cli/command.h"

#include "report/text.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>

enum { HELP_COLUMN = 26 };

static void print_option(const struct option_row *option, bool swept)
{
	char form[96] = "";

	text_append(form, sizeof form, "  --%s", option->name);
	if (option->value)
		text_append(form, sizeof form, " %s", option->value);
	for (int i = 0; !option->value && option->words && option->words[i]; i++)
		text_append(form, sizeof form, "%c%s", i ? '|' : ' ', option->words[i]);
	if (swept)
		text_append(form, sizeof form, ",...");
	if (strlen(form) >= HELP_COLUMN) {
		puts(form);
		*form = '\0';
	}
	printf("%-*s%s", HELP_COLUMN, form, option->help);
	printf(option->preset ? " (%s)\n" : "\n", option->preset);
}

static void print_help(const struct command *command, const struct option_group *groups)
{
	printf("Usage: rdmameter %s [OPTION...]%s%s\n\n%s. Defaults are in brackets.\n", command->name,
	       *command->operands ? " " : "", command->operands, command->summary);
	for (; groups->table; groups++) {
		if (groups->title)
			printf("\n%s:\n", groups->title);
		for_each_option(option, groups->table)
			if (group_offers(groups, option))
				print_option(option, groups->grid && grid_takes(option));
	}
}

static int unknown_option(const struct command *command, const struct option_group *groups, const char *word,
			  struct error *err)
{
	const char *given = FORMAT("%.*s", (int)MIN(strcspn(word, "="), 80), word);
	struct suggestion suggestion = { .word = given + strspn(given, "-") };

	for (; groups->table; groups++)
		for_each_option(option, groups->table)
			if (group_offers(groups, option))
				suggestion_offer(&suggestion, option->name);
	const char *remedy = suggestion.nearest ? FORMAT("did you mean --%s?", suggestion.nearest)
						: FORMAT("see 'rdmameter %s --help'", command->name);

	return fail(err, "usage", remedy, "%s has no option %s", command->name, given);
}

static int set_value(const struct option_group *group, const struct option_row *option, const char *text,
		     struct error *err)
{
	if (group->grid && grid_takes(option))
		return grid_set(group->grid, option, group->base, text, err);
	return option_set(option, group->base, text, err);
}

/* Returns how many words it used, or -1. */
static int set_option(const struct option_group *group, const struct option_row *option, char **words,
		      struct error *err)
{
	const char *equals = strchr(words[0], '=');

	if (option->kind == OPTION_FLAG && equals)
		return fail(err, "usage", NULL, "--%s takes no value", option->name);
	if (option->kind == OPTION_FLAG || equals)
		return set_value(group, option, equals ? equals + 1 : "", err) ? -1 : 1;
	if (!words[1] || strncmp(words[1], "--", 2) == 0)
		return fail(err, "usage", NULL, "--%s needs a value", option->name);
	return set_value(group, option, words[1], err) ? -1 : 2;
}

static int take_option(const struct command *command, char **words, const struct option_group *groups,
		       struct error *err)
{
	const char *name = FORMAT("%.*s", (int)strcspn(words[0] + 2, "="), words[0] + 2);

	for (const struct option_group *group = groups; group->table && words[0][1] == '-'; group++) {
		const struct option_row *option = option_find(group->table, name);

		if (option && group_offers(group, option))
			return set_option(group, option, words, err);
	}
	return unknown_option(command, groups, words[0], err);
}

int command_parse_many(const struct command *command, char **argv, const struct option_group *groups,
		       const char **operands, unsigned most_operands, struct error *err)
{
	bool options_ended = false;
	unsigned count = 0;

	for (char **word = argv + 2; *word && strcmp(*word, "--") != 0; word++) {
		if (strcasecmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0) {
			print_help(command, groups);
			exit(EXIT_DONE);
		}
	}
	for (const struct option_group *group = groups; group->table; group++)
		options_preset(group->table, group->base);
	for (char **word = argv + 2; *word;) {
		int used = 1;

		if (!options_ended && strcmp(*word, "--") == 0)
			options_ended = true;
		else if (!options_ended && (*word)[0] == '-' && (*word)[1])
			used = take_option(command, word, groups, err);
		else if (count < most_operands)
			operands[count++] = *word;
		else if (count >= LIST_MAX)
			return fail(err, "usage", NULL, "%s takes at most %u arguments", command->name,
				    count);
		else
			return fail(err, "usage", NULL, "%s does not take the argument '%.80s'",
				    command->name, *word);
		if (used < 0)
			return -1;
		word += used;
	}
	return (int)count;
}

int command_parse(const struct command *command, char **argv, const struct option_group *groups,
		  struct texts *operands, unsigned most_operands, struct error *err)
{
	int count =
		command_parse_many(command, argv, groups, operands->item, MIN(most_operands, LIST_MAX), err);

	operands->count = MAX(count, 0);
	return MIN(count, 0);
}

int command_finish(const struct error *err)
{
	if (!error_held(err))
		return EXIT_DONE;
	json_auto_t *problem = error_to_json(err);

	if (error_is(err, "usage") || error_is(err, "interrupted"))
		json_object_del(problem, "step");
	text_problem(stderr, error_is(err, "interrupted") ? "stopped" : "error", problem);
	if (error_is(err, "corrupt"))
		return EXIT_VERDICT;
	if (error_is(err, "usage"))
		return EXIT_USAGE;
	return error_is(err, "interrupted") ? EXIT_INTERRUPTED : EXIT_FAILED;
}
