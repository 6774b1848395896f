/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads a file, and finds out whose result it is. */
#include "report/read/read.h"

#include "report/access.h"
#include "report/read/check.h"
#include "report/read/jsonl.h"
#include "report/read/perftest.h"
#include "report/read/perftest_table.h"

#include <fnmatch.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define WHAT_WE_READ "give a file from --output, --json or --jsonl, or perftest's table or --out_json file"

static json_t *refuse_json(const char *name, const json_error_t *fault, struct error *err)
{
	static const char *const causes[UINT8_MAX + 1] = {
		[json_error_premature_end_of_input] = "the file is cut short",
		[json_error_stack_overflow] = "it is nested more than 2048 deep",
		[json_error_end_of_input_expected] = "more follows the document",
	};
	uint8_t code = json_error_code(fault);

	error_set(err, "usage", code == json_error_end_of_input_expected ? WHAT_WE_READ : NULL,
		  "%.300s: line %d, column %d: %s: %s", name, fault->line, fault->column,
		  causes[code] ?: "this is not valid JSON", fault->text);
	return NULL;
}

static json_t *parse_json(const char *name, const char *text, size_t length, struct error *err)
{
	json_error_t fault;
	json_auto_t *json =
		json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &fault);

	if (json ? *text_at(json, "test") && !json_object_get(json, "schema") : jsonl_starts(text))
		return jsonl_read(name, text, err);
	/* 6.06 quotes no key, and 6.29, which does not indent, leaves a few bare. */
	if (!json &&
	    (strstr(text, "test_info:") || (strstr(text, "\n\"test_info\"") &&
					    json_error_code(&fault) != json_error_premature_end_of_input)) &&
	    !strstr(text, "\"schema\""))
		return perftest_read_loose(name, text, err);
	if (!json)
		return refuse_json(name, &fault, err);
	if (text_is(json_object_get(json, "tool"), "name", "rdmameter"))
		return result_check(name, json, err) ? NULL : json_incref(json);
	if (json_object_get(json, "test_info"))
		return perftest_read_json(name, json, err);
	error_set(err, "usage", WHAT_WE_READ,
		  "%.300s: at the top: this is JSON, but no result: tool.name is not \"rdmameter\"", name);
	return NULL;
}

static json_t *parse_utf8(const char *name, const char *text, size_t length, struct error *err)
{
	const char *start = text + (strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0);
	const char *first = start + strspn(start, " \t\r\n");

	if (strlen(text) < length)
		error_set(err, "usage", WHAT_WE_READ, "%.300s: byte %zu is zero, so this is not text", name,
			  strlen(text) + 1);
	else if (!*first)
		error_set(err, "usage", NULL, "%.300s: line 1: the file is empty", name);
	else if (*first != '{' && (strstr(first, "#bytes") || strstr(first, " Dual-port ")))
		return perftest_read_tables(name, start, err);
	else if (*first == '{' || *first == '[')
		return parse_json(name, start, length - (size_t)(start - text), err);
	else
		error_set(err, "usage", WHAT_WE_READ,
			  "%.300s: line 1: this is no result: it is not JSON, and has no line with #bytes",
			  name);
	return NULL;
}

/* What PowerShell's > writes. */
static bool is_utf16(const char *text, size_t length)
{
	return length >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0);
}

json_t *result_parse(const char *name, const char *text, size_t length, struct error *err)
{
	if (!is_utf16(text, length))
		return parse_utf8(name, text, length, err);
	size_t left = length, room = length / 2 * 3;
	char *utf8 = calloc(room + 1, 1), *from = (char *)text, *to = utf8;
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	json_t *result = NULL;

	if (!utf8 || converter == (iconv_t)-1 || iconv(converter, &from, &left, &to, &room) == (size_t)-1)
		error_set(err, "usage", NULL, "%.300s: byte %zu: this cannot be read as UTF-16: %m", name,
			  length - left + 1);
	else
		result = parse_utf8(name, utf8, (size_t)(to - utf8), err);
	if (converter != (iconv_t)-1)
		iconv_close(converter);
	free(utf8);
	return result;
}

/* Stops one byte past the limit, or at a zero byte, so that an endless input ends too. */
static int load(FILE *in, char **text, size_t *length)
{
	FILE *copy = open_memstream(text, length);
	char block[64 * KIB];
	size_t got, total = 0;
	bool good = copy, wide = false;

	while (good && total <= READ_MOST_BYTES && (got = fread(block, 1, sizeof block, in))) {
		good = fwrite(block, 1, got, copy) == got;
		wide |= !total && is_utf16(block, got);
		total += got;
		if (!wide && memchr(block, 0, got))
			break;
	}
	return (copy && fclose(copy)) || !good || ferror(in) ? -1 : 0;
}

json_t *result_read(const char *path, struct error *err)
{
	FILE *in = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
	const char *name = result_name(path);
	json_t *result = NULL;
	struct stat facts;
	char *text = NULL;
	size_t length = 0;
	bool too_large = in && fstat(fileno(in), &facts) == 0 && (uint64_t)facts.st_size > READ_MOST_BYTES;

	if (!in || (!too_large && load(in, &text, &length)))
		error_set(err, "usage", NULL, "cannot read %.300s: %m", name);
	else if (too_large || length > READ_MOST_BYTES)
		error_set(err, "usage", NULL, "%.300s: it is larger than %llu MiB, the most that is read",
			  name, READ_MOST_BYTES / MIB);
	else
		result = result_parse(name, text, length, err);
	/* Its name may be all that says so. */
	if (result && fnmatch("*.partial", path, 0) == 0)
		json_object_set_new(result, "partial", json_true());
	free(text);
	if (in && in != stdin)
		fclose(in);
	return result;
}
