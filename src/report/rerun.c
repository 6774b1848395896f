/* SPDX-License-Identifier: BSD-2-Clause */
/* The command that measures a result again. */
#include "report/rerun.h"

#include "report/rows.h"
#include "result/result.h"
#include "util/text.h"

#include <string.h>

#define PLAIN "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+=.,:/%@"

/* The line comes from a file, and will be pasted into a shell. */
static void append_quoted(struct label *line, const char *word)
{
	bool plain = *word && !word[strspn(word, PLAIN)];

	text_append(line->text, sizeof line->text, plain ? " " : " '");
	for (; *word; word++)
		text_append(line->text, sizeof line->text, *word == '\'' ? "'\\''" : "%c", *word);
	if (!plain)
		text_append(line->text, sizeof line->text, "'");
}

static bool is_option(const char *word, const char *const *names)
{
	char name[32];

	if (strncmp(word, "--", 2) != 0)
		return false;
	snprintf(name, sizeof name, "%.*s", (int)strcspn(word + 2, "="), word + 2);
	return text_find(names, name) >= 0;
}

/* Appends the words after the command, less the flags for output and the options in @unwanted. */
static void append_arguments(struct label *line, const json_t *result, const char *const *unwanted)
{
	static const char *const flags[] = { "json", "jsonl", "csv", "verbose", "histogram", NULL };
	const json_t *words = json_object_get(result, "command_line");
	bool options_ended = false;

	for (size_t i = 2; i < json_array_size(words); i++) {
		struct label word = value_label(json_array_get(words, i));

		options_ended |= strcmp(word.text, "--") == 0;
		if (!options_ended && is_option(word.text, unwanted))
			i += !strchr(word.text, '=');
		else if (options_ended || !is_option(word.text, flags))
			append_quoted(line, word.text);
	}
}

struct label rerun_arguments(const json_t *result)
{
	struct label line = { "" };

	append_arguments(&line, result, (const char *const[]){ "output", "repeat", "expect", NULL });
	TEXT_COPY(line.text, text_strip(line.text, ""));
	return line;
}

static void append_row(struct label *line, const json_t *row)
{
	const char *key;
	json_t *value;

	append_quoted(line, "HOST");
	if (*text_at(row, "op")) {
		append_quoted(line, "--op");
		append_quoted(line, text_at(row, "op"));
	}
	if (number_at(row, "size_bytes"))
		text_append(line->text, sizeof line->text, " --size %.0f", number_at(row, "size_bytes"));
	json_object_foreach(json_object_get(row, "params"), key, value) {
		char option[64];

		snprintf(option, sizeof option, "--%s", key);
		for (char *at = option; (at = strchr(at, '_'));)
			*at = '-';
		append_quoted(line, option);
		if (json_is_array(value))
			append_quoted(line, list_label(value, ",").text);
		else if (!json_is_true(value))
			append_quoted(line, value_label(value).text);
	}
}

struct label rerun_advice(const json_t *result, const json_t *row, size_t repeats)
{
	static const char *const repeatable[] = { "lat", "bw", "connect", "register", NULL };
	bool has_line = json_array_size(json_object_get(result, "command_line"));
	const char *command = has_line ? text_at(result, "command") : text_at(row, "test");
	bool by_folder = repeats && text_find(repeatable, command) < 0;
	struct label line = { "run" }, options = { "" };

	if (!has_line && !row)
		return (struct label){ "run its command again, and save the result with --output" };
	if (by_folder)
		text_append(line.text, sizeof line.text, " %zu times, into a new folder 'again'", repeats);
	if (strcmp(command, "cluster") == 0)
		text_append(line.text, sizeof line.text, " under its launcher");
	text_append(line.text, sizeof line.text, ": rdmameter");
	append_quoted(&line, command);
	if (repeats && !by_folder)
		text_append(options.text, sizeof options.text, " --repeat %zu", repeats);
	text_append(options.text, sizeof options.text, " --output %s",
		    by_folder ? "again/%p.json" : "again.json");

	/* What follows the program of trace is that program's. */
	if (strcmp(command, "trace") == 0) {
		text_append(line.text, sizeof line.text, "%s", options.text);
		*options.text = '\0';
	}
	if (has_line)
		append_arguments(&line, result,
				 (const char *const[]){ "output", repeats ? "repeat" : NULL, NULL });
	else if (strcmp(command, "lat") == 0 || strcmp(command, "bw") == 0)
		append_row(&line, row);
	text_append(line.text, sizeof line.text, "%s", options.text);
	TEXT_COPY(line.text, line.text);
	return line;
}
