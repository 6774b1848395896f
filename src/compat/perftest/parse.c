/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads a command line by getopt_long's rules, as perftest does, and prints the help. */
#include "compat/perftest/loose.h"
#include "util/text.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NAMES = 192, NAME_ROOM = 32, FIRST_CODE = 256, HELP_COLUMN = 32 };

/* One name that getopt knows: of a flag, or of something that we lack. */
struct getopt_entry {
	char name[NAME_ROOM];
	char letter;
	const struct flag *flag;
	const struct refused_options *refused;
	const char *typed; /* its last value, or "" for a switch that was given */
	bool by_letter;
};

struct getopt_tables {
	unsigned count, long_count;
	struct getopt_entry entries[MAX_NAMES];
	struct option longs[MAX_NAMES];
	char shorts[MAX_NAMES];
};

/* The commands of perftest 1.2 give two letters another meaning, so a flag that serves @tool has first call.
 */
static bool owns_letter(const struct flag *flag, const struct tool *tool)
{
	for (const struct flag *other = flags; other->row.name && !(flag->serves & tool->bit); other++)
		if (other->letter == flag->letter && (other < flag || other->serves & tool->bit))
			return false;
	return flag->letter;
}

static void add_long(struct getopt_tables *g, const char *name, int has_arg)
{
	g->longs[g->long_count++] = (struct option){ name, has_arg, NULL, FIRST_CODE + (int)g->count };
}

static void add_flag(struct getopt_tables *g, const struct flag *flag, const struct tool *tool)
{
	int has_arg = flag->row.kind == OPTION_FLAG ? no_argument : required_argument;
	struct getopt_entry *entry = &g->entries[g->count];

	entry->flag = flag;
	add_long(g, TEXT_COPY(entry->name, flag->row.name), has_arg);
	if (flag->alias)
		add_long(g, flag->alias, has_arg);
	if (owns_letter(flag, tool)) {
		entry->letter = flag->letter;
		text_append(g->shorts, sizeof g->shorts, "%c%s", flag->letter, has_arg ? ":" : "");
	}
	g->count++;
}

static void add_refused(struct getopt_tables *g, const struct refused_options *refused)
{
	for (const char *name = refused->names; *name; name = strchr(name, ' ') + 1) {
		struct getopt_entry *entry = &g->entries[g->count];
		size_t length = strcspn(name, "/ ");

		entry->refused = refused;
		snprintf(entry->name, sizeof entry->name, "%.*s", (int)length, name);
		add_long(g, entry->name, optional_argument);
		if (name[length] == '/') {
			entry->letter = name[length + 1];
			text_append(g->shorts, sizeof g->shorts, "%c", entry->letter);
		}
		g->count++;
	}
}

static void build_tables(struct getopt_tables *g, const struct tool *tool)
{
	/* A leading '-' hands over operands in place, whatever POSIXLY_CORRECT says. */
	*g = (struct getopt_tables){ .shorts = "-:" };
	for (const struct flag *flag = flags; flag->row.name; flag++)
		if (flag->serves & (tool->bit | ~OLD_TOOLS))
			add_flag(g, flag, tool);
	for (const struct refused_options *refused = refused_options; refused->names; refused++)
		add_refused(g, refused);
}

static struct getopt_entry *entry_of(struct getopt_tables *g, int code)
{
	for (unsigned i = 0; i < g->count; i++)
		if (code == FIRST_CODE + (int)i || (code && code == g->entries[i].letter))
			return &g->entries[i];
	return NULL;
}

static int unknown_name(const struct getopt_tables *g, const char *word, struct error *err)
{
	const char *name = FORMAT("%.*s", (int)MIN(strcspn(word + 2, "="), 63), word + 2);
	char matches[256] = "";
	struct suggestion suggestion = { .word = name };

	for (const struct getopt_entry *entry = g->entries; entry < g->entries + g->count; entry++) {
		if (strncmp(entry->name, name, strlen(name)) == 0)
			text_append(matches, sizeof matches, " --%s", entry->name);
		if (entry->flag)
			suggestion_offer(&suggestion, entry->name);
	}
	if (*matches)
		return fail(err, "usage", NULL, "--%s could be any of%s", name, matches);
	return fail(err, "usage",
		    suggestion.nearest ? FORMAT("did you mean --%s?", suggestion.nearest) : "see --help",
		    "there is no option --%s", name);
}

static int fail_option(struct getopt_tables *g, int code, const char *word, struct error *err)
{
	const struct getopt_entry *entry = entry_of(g, optopt);

	if (entry)
		return fail(err, "usage", NULL, code == ':' ? "--%s needs a value" : "--%s takes no value",
			    entry->name);
	return optopt ? fail(err, "usage", "see --help", "there is no option -%c", optopt)
		      : unknown_name(g, word, err);
}

static int take_host(struct options *o, const char *word, struct error *err)
{
	if (o->host)
		return fail(err, "usage", NULL, "'%.80s' and '%.80s' cannot both be the host", o->host, word);
	o->host = word;
	return *word ? 0 : fail(err, "usage", NULL, "the host name is empty");
}

static int read_words(struct getopt_tables *g, struct options *o, int argc, char **argv, struct error *err)
{
	int code, rc = 0;

	while (!rc && (code = getopt_long(argc, argv, g->shorts, g->longs, NULL)) != -1) {
		struct getopt_entry *entry = entry_of(g, code);

		if (code == 1) {
			rc = take_host(o, optarg ?: "", err);
		} else if (!entry) {
			rc = fail_option(g, code, argv[optind - 1], err);
		} else if (entry->refused) {
			rc = fail(err, "usage", NULL, "--%s%s%.1s%s is not supported: it is for %s",
				  entry->name, entry->letter ? " (-" : "", &entry->letter,
				  entry->letter ? ")" : "", entry->refused->what);
		} else {
			entry->typed = optarg ?: "";
			entry->by_letter = code < FIRST_CODE;
		}
	}
	while (!rc && optind < argc)
		rc = take_host(o, argv[optind++], err);
	return rc;
}

static bool is_idle(const struct flag *flag, const char *typed)
{
	char *rest;

	return flag->idle && strtoll(typed, &rest, 0) == strtoll(flag->idle, NULL, 0) && !*rest;
}

static int apply(const struct getopt_entry *entry, struct options *o, struct error *err)
{
	const struct flag *flag = entry->flag;
	bool taken = (flag->serves | flag->ignored) & o->tool->bit;

	if (!taken && !is_idle(flag, entry->typed))
		return fail(err, "usage", "see --help", "%s has no use for --%s", o->tool->name, entry->name);
	for (const struct refused_value *refused = refused_values; refused->name; refused++)
		if (strcmp(refused->name, entry->name) == 0 && strcasecmp(refused->value, entry->typed) == 0)
			return fail(err, "usage", NULL, "--%s %s is not supported: it is for %s",
				    refused->name, refused->value, refused->what);
	return loose_set(&flag->row, o, entry->typed, err);
}

/* On a latency command without -D, -f is what it was in perftest 1.2. */
static void reread_f(struct getopt_tables *g, const struct tool *tool)
{
	struct getopt_entry *f = entry_of(g, 'f');

	if (tool->test != TEST_LAT || !f->by_letter || entry_of(g, 'D')->typed)
		return;
	for (const struct flag *flag = flags; flag->row.name; flag++)
		if (flag->row.offset == offsetof(struct options, stamp_every))
			f->flag = flag;
}

int options_parse(struct options *o, const struct tool *tool, int argc, char **argv, struct error *err)
{
	struct getopt_tables g;

	*o = (struct options){ .tool = tool };
	settings_preset(&o->settings);
	for (const struct flag *flag = flags; flag->row.name; flag++)
		options_preset((const struct option_row[]){ flag->row, { 0 } }, o);
	build_tables(&g, tool);
	if (read_words(&g, o, argc, argv, err))
		return -1;
	reread_f(&g, tool);
	for (const struct getopt_entry *entry = g.entries; entry < g.entries + g.count; entry++)
		if (entry->typed && apply(entry, o, err))
			return -1;
	loose_drop_overridden(o);
	return 0;
}

void flag_spell(const struct flag *flag, char *text, size_t room)
{
	const struct option_row *row = &flag->row;

	*text = '\0';
	if (flag->letter)
		text_append(text, room, "-%c, ", flag->letter);
	text_append(text, room, "--%s", row->name);
	if (flag->alias)
		text_append(text, room, ", --%s", flag->alias);
	if (row->value)
		text_append(text, room, "=%s", row->value);
	for (int i = 0; row->words && row->words[i]; i++)
		text_append(text, room, "%c%s", i ? '|' : '=', row->words[i]);
}

static void print_flag(const struct flag *flag)
{
	char form[96];

	flag_spell(flag, form, sizeof form);
	int width = printf("  %s%s", flag->letter ? "" : "    ", form);

	if (width >= HELP_COLUMN)
		width = printf("\n") - 1;
	printf("%*s%s", HELP_COLUMN - width, "", flag->row.help);
	printf(flag->row.preset ? " (%s)\n" : "\n", flag->row.preset);
}

void options_print_help(const struct tool *tool)
{
	const char *group = NULL;

	printf("Usage:\n  %s [OPTION...]         wait for one client\n"
	       "  %s [OPTION...] HOST    be that client\n\n"
	       "%s, from rdmameter " RDMAMETER_VERSION ". The other end may be perftest's.\n",
	       tool->name, tool->name, tool->summary);
	printf("Defaults are in brackets, and: -s %d -n %d -t %d -I %d\n", (int)tool->size_bytes,
	       (int)tool->count, (int)tool->depth, (int)tool->inline_bytes);
	for (const struct flag *flag = flags; flag->row.name; flag++) {
		group = flag->group ?: group;
		if (!(flag->serves & tool->bit))
			continue;
		if (group)
			printf("\n%s:\n", group);
		group = NULL;
		print_flag(flag);
	}
}
