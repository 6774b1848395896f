/* SPDX-License-Identifier: BSD-2-Clause */
/* The command that measures a result again. */
#include "report/rerun.h"

#include "report/escape.h"
#include "report/format_list.h"

#define PLAIN "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+=.,:/%@"

/* The line comes from a file, and will be pasted into a shell. */
static void append_quoted(struct label *line, const char *word)
{
	static const struct escapes escapes = { { ['\''] = "'\\''" } };
	char escaped[sizeof line->text];

	escape(escaped, sizeof escaped, word, &escapes);
	label_add(line, *word && !word[strspn(word, PLAIN)] ? " %s" : " '%s'", escaped);
}

static bool is_option(const char *word, const char *const *names)
{
	return strncmp(word, "--", 2) == 0 &&
	       text_find(names, label_of("%.*s", (int)strcspn(word + 2, "="), word + 2).text) >= 0;
}

/* Appends the words after the command, less the flags for output and the options in @unwanted. */
static void append_arguments(struct label *line, const json_t *result, const char *const *unwanted)
{
	static const char *const flags[] = { FORMAT_LIST(FORMAT_NAME) "verbose", "histogram", NULL };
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
	return label_from(text_strip(line.text, ""));
}

static void append_row(struct label *line, const json_t *row)
{
	append_quoted(line, "HOST");
	if (*text_at(row, "op")) {
		append_quoted(line, "--op");
		append_quoted(line, text_at(row, "op"));
	}
	if (number_at(row, "size_bytes"))
		label_add(line, " --size %.0f", number_at(row, "size_bytes"));
	for_each_member(key, value, json_object_get(row, "params")) {
		struct label option = label_of("--%s", key);

		for (char *at = option.text; (at = strchr(at, '_'));)
			*at = '-';
		append_quoted(line, option.text);
		if (json_is_array(value))
			append_quoted(line, list_label(value, ",").text);
		else if (!json_is_true(value))
			append_quoted(line, value_label(value).text);
	}
}

struct label rerun_advice(const json_t *result, const json_t *row, size_t repeats)
{
	static const char *const repeatable[] = { "lat", "bw", "connect", "register", NULL };
	bool has_line = count_at(result, "command_line");
	const char *command = has_line ? text_at(result, "command") : text_at(row, "test");
	bool by_folder = repeats && text_find(repeatable, command) < 0;
	struct label line = { "run" }, options = { "" };

	if (!has_line && !row)
		return (struct label){ "run its command again, and save the result with --output" };
	if (by_folder)
		label_add(&line, " %zu times, into a new folder 'again'", repeats);
	if (strcmp(command, "cluster") == 0)
		label_add(&line, " under its launcher");
	label_add(&line, ": rdmameter");
	append_quoted(&line, command);
	if (repeats && !by_folder)
		label_add(&options, " --repeat %zu", repeats);
	label_add(&options, " --output %s", by_folder ? "again/%p.json" : "again.json");

	/* What follows the program of trace is that program's. */
	if (strcmp(command, "trace") == 0) {
		label_add(&line, "%s", options.text);
		*options.text = '\0';
	}
	if (has_line)
		append_arguments(&line, result,
				 (const char *const[]){ "output", repeats ? "repeat" : NULL, NULL });
	else if (strcmp(command, "lat") == 0 || strcmp(command, "bw") == 0)
		append_row(&line, row);
	label_add(&line, "%s", options.text);
	return line;
}
