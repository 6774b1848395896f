/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the files and folders that a command names. */
#include "report/read/sources.h"

#include "report/format_list.h"
#include "report/outcome.h"
#include "report/read/read.h"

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
	static const char *const others[] = { FORMAT_LIST(FORMAT_FILES) ".*", "*~", "*.png", "README*" };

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
	json_t *ends = json_object_get(merged, "ends");

	for_each_json(index, indices) {
		json_t *end = item_at(run, "ends", json_integer_value(index));
		struct label key = label_of("%g %s", number_at(end, "rail"), text_at(end, "host"));

		if (!json_object_get(places, key.text)) {
			json_object_set_new(places, key.text,
					    json_integer((json_int_t)json_array_size(ends)));
			json_array_append(ends, end);
		}
		json_array_set(indices, index_of(index), json_object_get(places, key.text));
	}
}

/* "node1 mlx5_0 to node2 mlx5_0" */
static struct label path_of(const json_t *run)
{
	const json_t *near = item_at(run, "ends", END_NEAR), *far = item_at(run, "ends", END_FAR);
	const char *const words[] = { text_at(near, "host"), text_at(near, "device"), far ? "to" : "",
				      text_at(far, "host"), text_at(far, "device") };
	struct label path = { "" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		label_join(&path, " ", words[i]);
	return path;
}

static void merge_run(json_t *merged, json_t *run, json_t *places)
{
	static const char *const lists[] = { "results", "findings", "warnings", "not_judged" };
	static const char *const marks[] = { "error", "partial", "rows_only" };

	for_each_row(each, run) {
		json_t *matrix = json_object_get(each, "matrix");

		if (matrix)
			renumber_ends(json_object_get(matrix, "ends"), run, merged, places);
		else
			json_object_set_new(each, "path", text_to_json(path_of(run).text));
	}
	for_each_at(each, run, "findings")
		renumber_ends(json_object_get(each, "ends"), run, merged, places);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		json_array_extend(json_object_get(merged, lists[i]), json_object_get(run, lists[i]));
	if (!*result_unfinished(run).text)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
		if (json_is_object(json_object_get(run, marks[i])) || flag_at(run, marks[i]))
			json_object_set(merged, marks[i], json_object_get(run, marks[i]));
	json_object_set_new(merged, "partial",
			    json_boolean(flag_at(merged, "partial") || !flag_at(run, "rows_only")));
}

/* A new result with the facts of the first of @runs, and the rows of all. */
static json_t *merge(const json_t *runs)
{
	json_t *merged = json_copy(json_array_get(runs, 0));
	json_auto_t *places = json_object();
	json_t *ends = result_is_cluster(merged) ? json_array() : json_copy(json_object_get(merged, "ends"));

	object_add(merged, "{so s[] s[] s[] s[] sn}", "ends", ends, "results", "findings", "warnings",
		   "not_judged", "error");
	json_object_del(merged, "expectations");
	for_each_json(run, runs)
		merge_run(merged, run, places);
	return merged;
}

static void add_merged(struct sources *sources, const char *folder, struct error *err)
{
	struct sources runs = { json_array(), json_array() };

	if (!add_folder(&runs, folder, err))
		add(sources, text_to_json(folder), merge(runs.results), err);
	sources_free(&runs);
}

int sources_read_many(struct sources *sources, const char *const *paths, size_t count, bool merged,
		      struct error *err)
{
	*sources = (struct sources){ json_array(), json_array() };
	for (size_t i = 0; i < count && !error_held(err); i++) {
		if (!is_folder(paths[i]))
			add_file(sources, paths[i], err);
		else if (merged)
			add_merged(sources, paths[i], err);
		else
			add_folder(sources, paths[i], err);
	}
	return error_held(err) ? -1 : 0;
}

int sources_read(struct sources *sources, const struct texts *paths, bool merged, struct error *err)
{
	return sources_read_many(sources, paths->item, paths->count, merged, err);
}
