/* SPDX-License-Identifier: BSD-2-Clause */
/* A text file line by line. */
#include "fabric/read/lines.h"

#include "util/fatal.h"
#include "util/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#define UTF8_MARK "\xef\xbb\xbf"
enum { CONVERTED_BYTES = TOPOLOGY_MAX_LINE_BYTES / 2 * 3 };

int lines_place_error(struct lines *l)
{
	struct error cause = *l->err;

	*l->err = (struct error){ 0 };
	return fail(l->err, "usage", cause.remedy, "%.300s: line %zu: %s", l->name, l->number, cause.message);
}

void lines_set_error(struct lines *l, const char *remedy, const char *format, ...)
{
	char message[FORMAT_BYTES];
	va_list values;

	va_start(values, format);
	vsnprintf(message, sizeof message, format, values);
	va_end(values);
	error_set(l->err, "usage", remedy, "%.300s: line %zu: %s", l->name, MAX(l->number, 1), message);
}

static void refuse_size(struct lines *l)
{
	error_set(l->err, "usage", NULL, "%.300s: it is larger than %llu MiB, the most that is read", l->name,
		  l->most_bytes / MIB);
}

void lines_open(struct lines *l, FILE *in, const char *name, uint64_t most_bytes, struct error *err)
{
	struct stat facts;
	int first = getc(in);

	*l = (struct lines){ .name = name, .err = err, .in = in, .most_bytes = most_bytes };
	l->raw = memory_or_exit(malloc(TOPOLOGY_MAX_LINE_BYTES + 2));
	if (fstat(fileno(in), &facts) == 0 && (uint64_t)facts.st_size > most_bytes)
		refuse_size(l);
	/* UTF-8 has neither of the bytes of UTF-16's mark. */
	if (first != 0xff && first != 0xfe) {
		ungetc(first, in);
		return;
	}
	l->big_endian = getc(in) == 0xff;
	l->converter = iconv_open("UTF-8", l->big_endian ? "UTF-16BE" : "UTF-16LE");
	l->wide = l->converter != (iconv_t)-1;
	l->converted = memory_or_exit(malloc(CONVERTED_BYTES + 1));
	if (!l->wide)
		lines_set_error(l, "save it as UTF-8", "this system cannot read UTF-16");
}

void lines_close(struct lines *l)
{
	if (l->wide)
		iconv_close(l->converter);
	free(l->raw);
	free(l->converted);
}

/* Returns the next code unit, or EOF, and puts its bytes at @to. */
static inline int read_unit(const struct lines *l, char *to)
{
	int first = getc_unlocked(l->in);

	to[0] = (char)first;
	if (!l->wide || first == EOF)
		return first;
	int second = getc_unlocked(l->in);

	to[1] = (char)second;
	if (second == EOF)
		return EOF;
	return l->big_endian ? first << 8 | second : second << 8 | first;
}

static bool convert(struct lines *l, size_t length)
{
	char *from = l->raw, *to = l->converted;
	size_t room = CONVERTED_BYTES;

	if (iconv(l->converter, &from, &length, &to, &room) == (size_t)-1)
		lines_set_error(l, "save it as UTF-8", "this is not valid UTF-16");
	*to = 0;
	l->text = l->converted;
	return !error_held(l->err);
}

static bool read_line(struct lines *l)
{
	size_t length = 0, step = l->wide ? 2 : 1;
	int unit = read_unit(l, l->raw);

	if (unit == '\n' && l->after_cr)
		unit = read_unit(l, l->raw);
	if (unit == EOF && !ferror(l->in))
		return false;
	l->number++;
	while (unit > 0 && unit != '\n' && unit != '\r' && length < TOPOLOGY_MAX_LINE_BYTES) {
		length += step;
		unit = read_unit(l, l->raw + length);
	}
	l->after_cr = unit == '\r';
	l->bytes += length + step;
	l->raw[length] = 0;
	l->text = l->raw;
	if (unit == EOF && ferror(l->in))
		error_set(l->err, "usage", NULL, "cannot read %.300s: %m", l->name);
	else if (!unit)
		lines_set_error(l, NULL, "it has a zero byte, so this is not text");
	else if (length >= TOPOLOGY_MAX_LINE_BYTES)
		lines_set_error(l, NULL, "it is longer than 1 MiB, the most that is read");
	else if (l->bytes > l->most_bytes)
		refuse_size(l);
	return !error_held(l->err) && (!l->wide || convert(l, length));
}

bool lines_next(struct lines *l)
{
	while (!error_held(l->err) && read_line(l)) {
		if (l->number == 1 && strncmp(l->text, UTF8_MARK, strlen(UTF8_MARK)) == 0)
			l->text += strlen(UTF8_MARK);
		char *end = strchr(l->text, 0);

		while (end > l->text && isspace((unsigned char)end[-1]))
			*--end = 0;
		l->text += strspn(l->text, " ");
		const char *first = l->text + strspn(l->text, " \t");

		if (*first && *first != '#')
			return true;
	}
	return false;
}
