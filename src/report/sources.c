/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the files and folders that a command names. */
#include "report/outcome.h"
#include "report/read.h"
#include "report/rows.h"
#include "result/result.h"
#include "util/text.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool is_folder(const char *path)
{
	struct stat facts;

	return strcmp(path, "-") != 0 && stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

/* Any other file must be a result, so that a damaged one is never passed over. */
static int may_be_result(const struct dirent *entry)
{
	static const char *const others[] = { ".*",    "*~",	 "*.html", "*.md",
					      "*.csv", "*.prom", "*.png",  "README*" };

	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		if (fnmatch(others[i], entry->d_name, FNM_CASEFOLD) == 0)
			return false;
	return true;
}

/* Takes over @name and @result. If that is NULL, @err holds the reason. */
static int add(struct sources *sources, json_t *name, json_t *result, struct error *err)
{
	json_array_append_new(sources->names, name);
	return json_array_append_new(sources->results, result) ? fail_memory(err) : 0;
}

static int add_file(struct sources *sources, const char *path, struct error *err)
{
	if (json_array_size(sources->results) == SOURCES_MAX)
		return fail(err, "usage", NULL, "%.300s: at most %d files are read together", path,
			    SOURCES_MAX);
	return add(sources, text_to_json(result_name(path)), result_read(path, err), err);
}

static int add_folder(struct sources *sources, const char *folder, struct error *err)
{
	size_t before = json_array_size(sources->results);
	const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
	struct dirent **entries;
	int count = scandir(folder, &entries, may_be_result, versionsort);

	if (count < 0)
		return fail(err, "usage", NULL, "cannot read %.300s: %m", folder);
	for (int i = 0; i < count; i++) {
		char path[PATH_MAX];

		snprintf(path, sizeof path, "%s%s%s", folder, slash, entries[i]->d_name);
		if (!error_held(err) && !is_folder(path))
			add_file(sources, path, err);
		free(entries[i]);
	}
	free(entries);
	if (json_array_size(sources->results) == before)
		error_set(err, "usage", NULL, "%.300s: the folder has no result in it", folder);
	return error_held(err) ? -1 : 0;
}

int sources_read(struct sources *sources, const struct texts *paths, struct error *err)
{
	*sources = (struct sources){ json_array(), json_array() };
	for (unsigned i = 0; i < paths->count; i++)
		if ((is_folder(paths->item[i]) ? add_folder : add_file)(sources, paths->item[i], err))
			return -1;
	return 0;
}

const char *source_name(const struct sources *sources, size_t index)
{
	return json_string_value(json_array_get(sources->names, index)) ?: "";
}

void sources_free(struct sources *sources)
{
	json_decref(sources->names);
	json_decref(sources->results);
}

/* Runs of a cluster may list their hosts in any order. @places has the index of each end of @merged. */
static void renumber_ends(json_t *indices, const json_t *run, json_t *merged, json_t *places)
{
	json_t *ends = json_object_get(merged, "ends"), *index;
	size_t i;

	json_array_foreach(indices, i, index) {
		json_t *end = json_array_get(json_object_get(run, "ends"), json_integer_value(index));
		char key[320];

		snprintf(key, sizeof key, "%g %.255s", number_at(end, "rail"), text_at(end, "host"));
		if (!json_object_get(places, key)) {
			json_object_set_new_nocheck(places, key,
						    json_integer((json_int_t)json_array_size(ends)));
			json_array_append(ends, end);
		}
		json_array_set(indices, i, json_object_get(places, key));
	}
}

static void merge_run(json_t *merged, json_t *run, json_t *places)
{
	static const char *const lists[] = { "results", "findings", "warnings", "not_judged" };
	static const char *const marks[] = { "error", "partial", "rows_only" };
	json_t *each;
	size_t i;

	json_array_foreach(json_object_get(run, "results"), i, each) {
		json_t *matrix = json_object_get(each, "matrix");

		if (matrix)
			renumber_ends(json_object_get(matrix, "ends"), run, merged, places);
		else
			json_object_set_new(each, "path", text_to_json(result_path(run).text));
	}
	json_array_foreach(json_object_get(run, "findings"), i, each)
		renumber_ends(json_object_get(each, "ends"), run, merged, places);
	for (i = 0; i < ARRAY_SIZE(lists); i++)
		json_array_extend(json_object_get(merged, lists[i]), json_object_get(run, lists[i]));
	if (!*result_unfinished(run).text)
		return;
	for (i = 0; i < ARRAY_SIZE(marks); i++)
		if (json_is_object(json_object_get(run, marks[i])) || flag_at(run, marks[i]))
			json_object_set(merged, marks[i], json_object_get(run, marks[i]));
	json_object_set_new(merged, "partial",
			    json_boolean(flag_at(merged, "partial") || !flag_at(run, "rows_only")));
}

/* A new result with the facts of the first of @runs, and the rows of all. */
static json_t *merge(const json_t *runs)
{
	json_t *merged = json_copy(json_array_get(runs, 0)), *places = json_object(), *run;
	json_t *ends = json_object_get(merged, "ends");
	size_t i;

	ends = json_object_get(json_array_get(ends, 0), "rail") ? json_array() : json_copy(ends);
	json_object_update_new(merged, json_pack("{so s[] s[] s[] s[] sn}", "ends", ends, "results",
						 "findings", "warnings", "not_judged", "error"));
	json_object_del(merged, "expectations");
	json_array_foreach(runs, i, run)
		merge_run(merged, run, places);
	json_decref(places);
	return merged;
}

static int add_merged(struct sources *sources, const char *folder, struct error *err)
{
	struct sources runs = { json_array(), json_array() };
	int rc = add_folder(&runs, folder, err);

	if (!rc)
		rc = add(sources, text_to_json(folder), merge(runs.results), err);
	sources_free(&runs);
	return rc;
}

int sources_read_merged(struct sources *sources, const struct texts *paths, struct error *err)
{
	*sources = (struct sources){ json_array(), json_array() };
	for (unsigned i = 0; i < paths->count; i++)
		if ((is_folder(paths->item[i]) ? add_merged : add_file)(sources, paths->item[i], err))
			return -1;
	return 0;
}
