/* SPDX-License-Identifier: BSD-2-Clause */
/* Expands and compresses Slurm's lists of hosts. */
#include "util/hostlist.h"

#include "util/fatal.h"
#include "util/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define DIGITS "0123456789"
#define SPACES " \t\r\n"
#define EXAMPLE "write a list such as node[01-64],gpu7"

enum { MAX_DIGITS = 18, MAX_FILE_BYTES = 16 * MIB };

struct expansion {
	json_t *names; /* as keys, which keep their order */
	size_t count;  /* with repeats, so that the limit bounds the time too */
	const char *item;
	char name[HOSTLIST_MAX_NAME + MAX_DIGITS + 1];
	struct error *err;
};

struct number_range {
	unsigned long long first, last;
	int width;
};

static int refuse(struct expansion *e, const char *why)
{
	return fail(e->err, "usage", EXAMPLE, "'%s' %s", text_copy((char[64]){ 0 }, 64, e->item), why);
}

static bool read_number(const char **at, unsigned long long *number)
{
	size_t digits = strspn(*at, DIGITS);

	*number = strtoull(*at, NULL, 10);
	*at += digits;
	return digits && digits <= MAX_DIGITS;
}

/* Reads "7" or "01-64", and leaves *@at on the comma or bracket after it. */
static bool read_range(const char **at, struct number_range *range)
{
	*at += strspn(*at, " ");
	range->width = (int)strspn(*at, DIGITS);
	if (!read_number(at, &range->first))
		return false;
	range->last = range->first;
	if (**at == '-') {
		++*at;
		if (!read_number(at, &range->last))
			return false;
	}
	return range->first <= range->last && (**at == ',' || **at == ']');
}

static int add_name(struct expansion *e, size_t length)
{
	if (++e->count > HOSTLIST_MAX_HOSTS)
		return fail(e->err, "usage", NULL, "a list can have at most %d hosts", HOSTLIST_MAX_HOSTS);
	e->name[length] = '\0';
	if (json_object_set_new(e->names, e->name, json_null()))
		return fail_memory(e->err);
	return 0;
}

/* Adds each name that starts with @length bytes of e->name and goes on as @rest says. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as a name has brackets, which its length bounds
static int expand_from(struct expansion *e, size_t length, const char *rest)
{
	struct number_range range;

	for (; *rest && *rest != '[' && length <= HOSTLIST_MAX_NAME; rest++) {
		if (!isalnum((unsigned char)*rest) && (!length || !strchr(".-_:@", *rest)))
			return refuse(e, "is not a host's name");
		e->name[length++] = *rest;
	}
	if (length > HOSTLIST_MAX_NAME)
		return refuse(e, "is too long for a host's name");
	if (!*rest)
		return add_name(e, length);
	const char *closing = strchr(rest, ']');

	if (!closing)
		return refuse(e, "lacks a closing bracket");
	while (rest++ < closing) {
		if (!read_range(&rest, &range))
			return refuse(e, "has a range that is not LOW-HIGH");
		for (unsigned long long n = range.first; n <= range.last; n++) {
			int added = snprintf(e->name + length, MAX_DIGITS + 1, "%0*llu", range.width, n);

			if (expand_from(e, length + added, closing + 1))
				return -1;
		}
	}
	return 0;
}

/* Cuts the next item off *@text. Returns NULL after the last. */
static char *next_item(char **text)
{
	char *item = *text + strspn(*text, "," SPACES), *end = item;

	for (bool inside = false; *end && (inside || !strchr("," SPACES, *end)); end++)
		inside = *end == '[' || (inside && *end != ']');
	*text = *end ? end + 1 : end;
	*end = '\0';
	return *item ? item : NULL;
}

/* Empties Open MPI's "slots=8", and cuts off MPICH's ":8". An IPv6 address has more colons. */
static void drop_slots(char *item)
{
	char *colon = strchr(item, ':');

	if (strchr(item, '='))
		*item = '\0';
	else if (colon && !colon[1 + strspn(colon + 1, DIGITS)])
		*colon = '\0';
}

static int expand(struct hostlist *list, char *text, bool is_file, struct error *err)
{
	json_auto_t *names = memory_or_exit(json_object());
	struct expansion e = { names, .err = err };
	const char *name;
	json_t *unused;

	*list = (struct hostlist){ 0 };
	for (char *item; (item = next_item(&text));) {
		if (is_file)
			drop_slots(item);
		e.item = item;
		if (*item && expand_from(&e, 0, item))
			return -1;
	}
	list->names = new_array(json_object_size(names), char *);
	json_object_foreach(names, name, unused)
		list->names[list->count++] = memory_or_exit(strdup(name));
	return 0;
}

int hostlist_expand(struct hostlist *list, const char *text, struct error *err)
{
	char *copy = memory_or_exit(strdup(text));
	int rc = expand(list, copy, false, err);

	free(copy);
	return rc;
}

/* @text has room for a byte more than the limit, and its end. */
static int read_text(const char *path, char *text, struct error *err)
{
	FILE *file = fopen(path, "re");
	size_t bytes = file ? fread(text, 1, MAX_FILE_BYTES + 1, file) : 0;
	int rc = 0;

	if (!file || ferror(file))
		rc = fail(err, "usage", NULL, "cannot read the hosts in %s: %m", path);
	else if (bytes > MAX_FILE_BYTES)
		rc = fail(err, "usage", NULL, "%s is too large for a list of hosts", path);
	else if (strlen(text) < bytes)
		rc = fail(err, "usage", "save it as UTF-8", "%s is not plain text", path);
	if (file)
		fclose(file);
	return rc;
}

static int expand_file(struct hostlist *list, const char *path, struct error *err)
{
	static const char bom[] = "\xef\xbb\xbf";
	char *text = new_array(MAX_FILE_BYTES + 1, char);
	int rc = read_text(path, text, err);

	if (strncmp(text, bom, strlen(bom)) == 0)
		memset(text, ' ', strlen(bom));
	for (char *comment = text; (comment = strchr(comment, '#'));)
		memset(comment, ' ', strcspn(comment, "\r\n"));
	if (!rc)
		rc = expand(list, text, true, err);
	free(text);
	return rc;
}

int hostlist_open(struct hostlist *list, const char *list_or_path, struct error *err)
{
	struct stat file;
	bool is_file =
		strchr(list_or_path, '/') || (stat(list_or_path, &file) == 0 && !S_ISDIR(file.st_mode));

	*list = (struct hostlist){ 0 };
	if (is_file ? expand_file(list, list_or_path, err) : hostlist_expand(list, list_or_path, err))
		return -1;
	if (list->count)
		return 0;
	hostlist_close(list);
	return fail(err, "usage", EXAMPLE, "'%s' names no host", list_or_path);
}

void hostlist_close(struct hostlist *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->names[i]);
	free(list->names);
	*list = (struct hostlist){ 0 };
}

/* Slurm before 23.02 takes a range only at a name's end. */
struct numbered_name {
	const char *name;
	int prefix, digits; /* lengths */
	unsigned long long number;
};

static struct numbered_name split_number(const char *name)
{
	int length = (int)strlen(name), prefix = length;

	while (prefix && length - prefix < MAX_DIGITS && isdigit((unsigned char)name[prefix - 1]))
		prefix--;
	return (struct numbered_name){ name, prefix, length - prefix, strtoull(name + prefix, NULL, 10) };
}

static int by_prefix_and_number(const void *first, const void *second)
{
	const struct numbered_name *a = first, *b = second;
	int order = strncmp(a->name, b->name, MIN(a->prefix, b->prefix));

	if (order)
		return order;
	if (a->prefix != b->prefix)
		return a->prefix - b->prefix;
	if (a->digits != b->digits)
		return a->digits - b->digits;
	return strcmp(a->name, b->name);
}

static bool share_brackets(const struct numbered_name *a, const struct numbered_name *b)
{
	return a->digits && b->digits && a->prefix == b->prefix && strncmp(a->name, b->name, a->prefix) == 0;
}

/* Whether @next follows the name before it, in a range whose numbers are as wide as @first's. */
static bool extends_range(const struct numbered_name *first, const struct numbered_name *next)
{
	return strcmp(FORMAT("%0*llu", first->digits, next[-1].number + 1), next->name + next->prefix) == 0;
}

static void print_brackets(FILE *out, const struct numbered_name *first, const struct numbered_name *end)
{
	fprintf(out, "%.*s[", first->prefix, first->name);
	for (const struct numbered_name *next; first < end; first = next) {
		for (next = first + 1; next < end && extends_range(first, next);)
			next++;
		fputs(first->name + first->prefix, out);
		if (next > first + 1)
			fprintf(out, "-%s", next[-1].name + first->prefix);
		fputc(next < end ? ',' : ']', out);
	}
}

char *hostlist_compress(const char *const *names, size_t count)
{
	struct numbered_name *sorted = new_array(count, struct numbered_name), *end = sorted;
	char *text = NULL;
	size_t length;
	FILE *out = memory_or_exit(open_memstream(&text, &length));

	for (size_t i = 0; i < count; i++)
		sorted[i] = split_number(names[i]);
	qsort(sorted, count, sizeof *sorted, by_prefix_and_number);
	for (size_t i = 0; i < count; i++)
		if (end == sorted || strcmp(end[-1].name, sorted[i].name) != 0)
			*end++ = sorted[i];
	for (const struct numbered_name *first = sorted, *next; first < end; first = next) {
		for (next = first + 1; next < end && share_brackets(first, next);)
			next++;
		if (first > sorted)
			fputc(',', out);
		if (next > first + 1)
			print_brackets(out, first, next);
		else
			fputs(first->name, out);
	}
	fclose(out);
	free(sorted);
	return memory_or_exit(text);
}
