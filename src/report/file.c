/* SPDX-License-Identifier: BSD-2-Clause */
/* Saves a file whole or not at all. */
#include "report/file.h"

#include "host/process.h"
#include "host/spool.h"
#include "lib/file_pattern.h"
#include "report/outcome.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SUFFIX_BYTES = 16, MAX_BACKUPS = 10000, PROBE_BYTES = 16384 };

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

static bool same_inode(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* A full disk still takes an empty file. NFS reports it only when the file is closed. */
static bool has_room(const struct saved_file *file)
{
	static const char zeros[PROBE_BYTES];
	char name[PATH_MAX + SUFFIX_BYTES];
	int fd = open_temporary(file, name);

	if (fd < 0)
		return false;
	errno = ENOSPC; /* what a short write means */
	bool good = pwrite(fd, zeros, sizeof zeros, 0) == sizeof zeros;

	good &= close(fd) == 0;
	unlink(name);
	return good;
}

/* realpath() can follow a link only while its target exists. */
static void follow_dangling_link(struct saved_file *file, const char *path)
{
	char target[PATH_MAX];
	struct stat link;
	int fd = lstat(path, &link) ? -1 : open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0)
		return;
	close(fd);
	if (realpath(path, target) && unlink(target) == 0)
		snprintf(file->path, sizeof file->path, "%s", target);
}

static bool can_write(struct saved_file *file, const char *path)
{
	struct stat old, out;
	bool exists = stat(path, &old) == 0;

	if (exists && S_ISDIR(old.st_mode)) {
		errno = EISDIR;
		return false;
	}
	/* To replace the file that standard output goes to would lose all that is printed. */
	file->is_stdout =
		exists && !S_ISCHR(old.st_mode) && fstat(STDOUT_FILENO, &out) == 0 && same_inode(&old, &out);
	file->in_place = file->is_stdout || (exists && !S_ISREG(old.st_mode));
	/* A symbolic link is followed, not replaced. */
	if (!exists || file->in_place || !realpath(path, file->path))
		snprintf(file->path, sizeof file->path, "%s", path);
	if (!exists)
		follow_dangling_link(file, path);
	if (file->is_stdout)
		return true;
	if (exists && access(path, W_OK))
		return false;
	return file->in_place || has_room(file);
}

int file_prepare(struct saved_file *file, const char *option, const char *pattern, struct error *err)
{
	char path[PATH_MAX];

	if (strcmp(pattern, "-") == 0) {
		*file = (struct saved_file){ "-", .in_place = true, .is_stdout = true };
		return 0;
	}
	pattern_expand(path, sizeof path, pattern);
	if (can_write(file, path))
		return 0;
	bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;

	return fail(err, full ? "output" : "usage", NULL, "%s: cannot write %.500s: %m", option, path);
}

int file_check_kind(const struct saved_file *file, const char *option, const char *opening, struct error *err)
{
	FILE *old = file->in_place ? NULL : fopen(file->path, "re");
	char head[64];

	if (!old)
		return 0;
	size_t length = fread(head, 1, MIN(strlen(opening), sizeof head), old);

	fclose(old);
	if (memcmp(head, opening, length) == 0)
		return 0;
	return fail(err, "usage", "name another file, or remove this one first",
		    "%s: %.300s may be a result, and would be lost", option, file->path);
}

static int stat_folder(const char *path, struct stat *folder)
{
	char name[PATH_MAX + SUFFIX_BYTES];

	snprintf(name, sizeof name, "%.*s.", (int)(basename(path) - path), path);
	return stat(name, folder);
}

/* Saving replaces a name in a folder. file_prepare() has followed the links that lead anywhere. */
bool file_same(const struct saved_file *a, const struct saved_file *b)
{
	struct stat folder_a, folder_b;

	if (a->in_place || b->in_place)
		return a->is_stdout && b->is_stdout;
	return strcmp(basename(a->path), basename(b->path)) == 0 && stat_folder(a->path, &folder_a) == 0 &&
	       stat_folder(b->path, &folder_b) == 0 && same_inode(&folder_a, &folder_b);
}

static int save(const struct saved_file *file, int (*write)(FILE *out, const void *content),
		const void *content, bool sync, struct error *err)
{
	char name[PATH_MAX + SUFFIX_BYTES];
	FILE *out = file->in_place ? fopen(file->path, "we") : fdopen(open_temporary(file, name), "w");

	fatal_removes(out && !file->in_place ? name : NULL);
	bool good = out && write(out, content) == 0 && fflush(out) == 0 && !ferror(out);

	if (good && !file->in_place)
		good = (!sync || fsync(fileno(out)) == 0) && rename(name, file->path) == 0;
	fatal_removes(NULL);
	if (!good)
		error_set(err, "output", NULL, "cannot write %.500s: %m", file->path);
	if (out && !good && !file->in_place)
		unlink(name);
	if (out)
		fclose(out);
	return good ? 0 : -1;
}

int file_save(const struct saved_file *file, int (*write)(FILE *out, const void *content),
	      const void *content, struct error *err)
{
	if (!file->is_stdout)
		return save(file, write, content, true, err);
	int rc = write(spool_stream(), content);

	if (stream_flush(spool_stream(), err))
		return -1;
	return rc ? fail(err, "output", NULL, "cannot write to standard output: %m") : 0;
}

/* A soak usually ends by a signal, and so is a failure with hours of figures. */
static bool is_worth_keeping(const char *path)
{
	json_auto_t *old = json_load_file(path, 0, NULL);
	bool worth = !result_has_error(old);

	for_each_row(row, old)
		worth |= row_has_status(row, "ok") || json_object_get(row, "cut_short") ||
			 json_object_get(row, "operations") || json_object_get(row, "matrix");
	return worth;
}

static void keep_old_file(const char *path)
{
	char name[PATH_MAX + SUFFIX_BYTES];

	if (!is_worth_keeping(path))
		return;
	for (int n = 1; n < MAX_BACKUPS; n++) {
		snprintf(name, sizeof name, "%s.~%d~", path, n);
		if (link(path, name) == 0)
			fprintf(stderr, "rdmameter: the earlier file is kept as %s\n", TEXT_COPY(name, name));
		else if (errno == EEXIST)
			continue;
		break;
	}
}

int file_save_result(const struct saved_file *file, const json_t *result, struct error *err)
{
	if (result_has_error(result) && !file->in_place)
		keep_old_file(file->path);
	return file_save(file, json_write_document, result, err);
}

static struct saved_file partial_of(const struct saved_file *file)
{
	struct saved_file partial = { 0 };

	snprintf(partial.path, sizeof partial.path, "%.*s.partial", PATH_MAX - SUFFIX_BYTES, file->path);
	return partial;
}

/* It does not wait for the disk, since the caller has a run to look after. */
int file_save_partial(const struct saved_file *file, const json_t *result, bool first, struct error *err)
{
	struct saved_file partial = partial_of(file);

	if (first)
		keep_old_file(partial.path);
	return save(&partial, json_write_document, result, false, err);
}

void file_remove_partial(const struct saved_file *file)
{
	unlink(partial_of(file).path);
}

int json_write_document(FILE *out, const void *document)
{
	const size_t flags = JSON_ENCODE_ANY | RESULT_JSON_FLAGS;
	const char *separator = "{";
	int rc = 0;

	for_each_member(key, value, document) {
		json_auto_t *name = json_string(key);

		fprintf(out, "%s\n  ", separator);
		rc |= json_dumpf(name, out, flags);
		separator = ",";
		fputs(": ", out);
		if (!json_is_object(json_array_get(value, 0))) {
			rc |= json_dumpf(value, out, flags);
			continue;
		}
		for_each_json(item, value) {
			fputs(index_of(item) ? ",\n    " : "[\n    ", out);
			rc |= json_dumpf(item, out, flags);
		}
		fputs("\n  ]", out);
	}
	fputs("\n}\n", out);
	return rc;
}
