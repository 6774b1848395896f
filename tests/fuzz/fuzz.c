/* SPDX-License-Identifier: BSD-2-Clause */
/* The checks and inputs that the fuzz targets share. */
#include "fuzz.h"

#include "report/formats.h"
#include "result/result.h"

#include <ctype.h>
#include <locale.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static __attribute__((constructor)) void start_as_the_commands_do(void)
{
	setlocale(LC_CTYPE, "C.UTF-8");
	signal(SIGPIPE, SIG_IGN);
}

bool is_plain(const char *text, const char *allowed)
{
	while (*text && (!iscntrl((unsigned char)*text) || strchr(allowed, *text)))
		text++;
	return !*text;
}

void require_explained(int rc, const struct error *err)
{
	REQUIRE((rc != 0) == error_held(err));
	REQUIRE(!rc || *err->message);
	REQUIRE(is_plain(err->code, "") && is_plain(err->step, ""));
	REQUIRE(is_plain(err->message, "") && is_plain(err->remedy, ""));
}

static void render(FILE *out, json_t *result)
{
	struct saved_runs runs = { { json_pack("[s]", "input"), json_pack("[O]", result) },
				   .histograms = true };

	for (const struct format *const *format = formats; *format; format++)
		if ((*format)->report && !(*format)->opening && *format != &json_format)
			(*format)->report(out, &runs);
	sources_free(&runs.sources);
}

void require_harmless(json_t *result)
{
	char *text = json_dumps(result, RESULT_JSON_FLAGS);
	json_t *again = json_loads(text ?: "", 0, NULL);
	size_t length;

	REQUIRE(again);
	json_decref(again);
	free(text);
	FILE *out = open_memstream(&text, &length);

	render(out, result);
	fclose(out);
	REQUIRE(is_plain(text, "\r\n"));
	free(text);
}

void words_take(struct words *words, const uint8_t **data, size_t *size)
{
	const uint8_t *newline = memchr(*data, '\n', *size);
	size_t taken = newline ? (size_t)(newline - *data) + 1 : *size;
	char *rest = words->text;

	*(char *)mempcpy(words->text, *data, MIN(taken - !!newline, sizeof words->text - 1)) = '\0';
	*data += taken;
	*size -= taken;
	for (words->count = 0; rest && words->count + 1 < (int)ARRAY_SIZE(words->word); words->count++)
		words->word[words->count] = strsep(&rest, " ");
	words->word[words->count] = NULL;
}

const char *file_holding(const void *data, size_t size)
{
	static char path[32];
	static int fd;

	fd = fd ?: memfd_create("input", 0);
	REQUIRE(ftruncate(fd, 0) == 0 && pwrite(fd, data, size, 0) == (ssize_t)size);
	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
	return path;
}
