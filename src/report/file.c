/* SPDX-License-Identifier: BSD-2-Clause */
/* Saves a file whole or not at all. */
#include "report/file.h"

#include "host/process.h"
#include "model/result.h"
#include "model/text.h"
#include "probe/pattern.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SUFFIX_BYTES = 16, MAX_BACKUPS = 10000 };

/* A new file beside the path, with the mode that the old one has or a new one would get. */
static int open_temporary(const struct saved_file *file, char name[PATH_MAX + SUFFIX_BYTES])
{
	mode_t mask = umask(0);
	struct stat old;

	umask(mask);
	snprintf(name, PATH_MAX + SUFFIX_BYTES, "%s.XXXXXX", file->path);
	int fd = mkstemp(name);

	if (fd >= 0)
		fchmod(fd, stat(file->path, &old) == 0 ? old.st_mode & 0777 : 0666 & ~mask);
	return fd;
}

static bool can_write(struct saved_file *file, const char *path)
{
	char name[PATH_MAX + SUFFIX_BYTES];
	struct stat old;
	bool exists = stat(path, &old) == 0;

	if (exists && S_ISDIR(old.st_mode)) {
		errno = EISDIR;
		return false;
	}
	file->in_place = exists && !S_ISREG(old.st_mode);
	/* A symbolic link is followed, not replaced. */
	if (!exists || file->in_place || !realpath(path, file->path))
		snprintf(file->path, sizeof file->path, "%s", path);
	if (exists && access(path, W_OK))
		return false;
	int fd = file->in_place ? -1 : open_temporary(file, name);

	return file->in_place || (fd >= 0 && (close(fd), unlink(name) == 0));
}

int file_prepare(struct saved_file *file, const char *option, const char *pattern, struct error *err)
{
	char path[PATH_MAX];

	pattern_expand(path, sizeof path, pattern);
	return can_write(file, path) ? 0
				     : fail(err, "usage", NULL, "%s: cannot write %.500s: %m", option, path);
}

int file_save(const struct saved_file *file, int (*write)(FILE *out, const void *content),
	      const void *content, struct error *err)
{
	char name[PATH_MAX + SUFFIX_BYTES];
	FILE *out = file->in_place ? fopen(file->path, "we") : fdopen(open_temporary(file, name), "w");
	process_note_unfinished(out && !file->in_place ? name : NULL);
	bool good = out && write(out, content) == 0 && fflush(out) == 0 && !ferror(out) &&
		    (file->in_place || (fsync(fileno(out)) == 0 && rename(name, file->path) == 0));

	process_note_unfinished(NULL);
	if (!good)
		error_set(err, "output", NULL, "cannot write %.500s: %m", file->path);
	if (out && !good && !file->in_place)
		unlink(name);
	if (out)
		fclose(out);
	return good ? 0 : -1;
}

static bool is_failure(const json_t *result)
{
	return json_is_object(json_object_get(result, "error"));
}

static void keep_old_file(const char *path)
{
	json_t *old = json_load_file(path, 0, NULL);
	char name[PATH_MAX + SUFFIX_BYTES];

	for (int n = 1; n < MAX_BACKUPS && !is_failure(old); n++) {
		snprintf(name, sizeof name, "%s.~%d~", path, n);
		if (link(path, name) == 0)
			fprintf(stderr, "rdmameter: the earlier file is kept as %s\n", TEXT_COPY(name, name));
		else if (errno == EEXIST)
			continue;
		break;
	}
	json_decref(old);
}

int file_save_result(const struct saved_file *file, const json_t *result, struct error *err)
{
	if (is_failure(result) && !file->in_place)
		keep_old_file(file->path);
	return file_save(file, json_write_document, result, err);
}

int json_write_document(FILE *out, const void *document)
{
	const size_t flags = JSON_ENCODE_ANY | RESULT_JSON_FLAGS;
	const char *key, *separator = "{";
	json_t *value, *item;
	int rc = 0;
	size_t i;

	json_object_foreach((json_t *)document, key, value) {
		json_t *name = json_string(key);

		fprintf(out, "%s\n  ", separator);
		rc |= json_dumpf(name, out, flags);
		json_decref(name);
		separator = ",";
		fputs(": ", out);
		if (!json_is_object(json_array_get(value, 0))) {
			rc |= json_dumpf(value, out, flags);
			continue;
		}
		json_array_foreach(value, i, item) {
			fputs(i ? ",\n    " : "[\n    ", out);
			rc |= json_dumpf(item, out, flags);
		}
		fputs("\n  ]", out);
	}
	fputs("\n}\n", out);
	return rc;
}
