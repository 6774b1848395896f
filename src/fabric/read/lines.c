/* SPDX-License-Identifier: BSD-2-Clause */
/* A text file line by line. */
#include "fabric/read/lines.h"

#include "util/fatal.h"
#include "util/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#define UTF8_MARK "\xef\xbb\xbf"
enum { BLOCK_BYTES = 65536 };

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
	l->buffer = l->next = l->end = new_array(TOPOLOGY_MAX_LINE_BYTES + 2 * BLOCK_BYTES, char);
	if (fstat(fileno(in), &facts) == 0 && (uint64_t)facts.st_size > most_bytes)
		refuse_size(l);
	ungetc(first, in);
	/* UTF-8 has neither of the bytes of UTF-16's mark. */
	if (first != 0xff && first != 0xfe)
		return;
	l->converter = iconv_open("UTF-8", "UTF-16");
	if (l->converter == (iconv_t)-1)
		lines_set_error(l, "save it as UTF-8", "this system cannot read UTF-16");
	else
		l->wide = new_array(BLOCK_BYTES, char);
}

void lines_close(struct lines *l)
{
	if (l->wide)
		iconv_close(l->converter);
	free(l->buffer);
	free(l->wide);
}

static size_t read_wide(struct lines *l)
{
	size_t got = fread(l->wide + l->wide_left, 1, BLOCK_BYTES - l->wide_left, l->in);
	size_t room = 2 * (size_t)BLOCK_BYTES;
	char *from = l->wide;

	l->wide_left += got;
	if (iconv(l->converter, &from, &l->wide_left, &l->end, &room) == (size_t)-1 &&
	    (errno != EINVAL || !got))
		lines_set_error(l, "save it as UTF-8", "from about here, this is not valid UTF-16");
	memmove(l->wide, from, l->wide_left);
	return got;
}

/* Adds a block to the text that is left. Returns false at the end of the file, or if it fails. */
static bool read_block(struct lines *l)
{
	size_t left = (size_t)(l->end - l->next), got;

	l->next = memmove(l->buffer, l->next, left);
	l->end = l->next + left;
	if (l->wide) {
		got = read_wide(l);
	} else {
		got = fread(l->end, 1, BLOCK_BYTES, l->in);
		l->end += got;
	}
	*l->end = 0;
	l->bytes += got;
	if (ferror(l->in))
		error_set(l->err, "usage", NULL, "cannot read %.300s: %m", l->name);
	if (l->bytes > l->most_bytes)
		refuse_size(l);
	return got && !error_held(l->err);
}

/* Cuts the next line off the text that is left, and returns its end; or NULL. */
static char *read_line(struct lines *l)
{
	size_t length;

	do {
		if (l->after_cr && l->next < l->end) {
			l->next += *l->next == '\n';
			l->after_cr = false;
		}
		length = strcspn(l->next, "\r\n");
	} while (l->next + length == l->end && length < TOPOLOGY_MAX_LINE_BYTES && read_block(l));
	if (l->next == l->end)
		return NULL;
	char *end = l->next + length;

	l->number++;
	if (length >= TOPOLOGY_MAX_LINE_BYTES)
		lines_set_error(l, NULL, "it is longer than 1 MiB, the most that is read");
	else if (!*end && end < l->end)
		lines_set_error(l, NULL, "it has a zero byte, so this is not text");
	l->after_cr = *end == '\r';
	l->text = l->next;
	l->next = MIN(end + 1, l->end);
	*end = 0;
	return error_held(l->err) ? NULL : end;
}

bool lines_next(struct lines *l)
{
	for (char *end; !error_held(l->err) && (end = read_line(l));) {
		if (l->number == 1 && strncmp(l->text, UTF8_MARK, strlen(UTF8_MARK)) == 0)
			l->text += strlen(UTF8_MARK);
		while (end > l->text && isspace((unsigned char)end[-1]))
			*--end = 0;
		while (*l->text == ' ')
			l->text++;
		const char *first = l->text + (*l->text == '\t' ? strspn(l->text, " \t") : 0);

		if (*first && *first != '#')
			return true;
	}
	return false;
}
