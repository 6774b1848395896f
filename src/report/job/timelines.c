/* SPDX-License-Identifier: BSD-2-Clause */
/* Merges the timelines of a job's ranks, one file at a time. Each rank becomes a process. */
#include "report/job/timelines.h"

#include "report/file.h"
#include "report/label.h"

#include <unistd.h>

/* Times count from this long before the first file's, as a later one may have begun earlier. */
#define MARGIN_US (3600.0 * 1000000)

#define DUMP_FLAGS (JSON_COMPACT | JSON_REAL_PRECISION(15))

struct timeline_files {
	const char *const *paths;
	size_t count;
	const struct saved_file *target;
	struct error *err;
};

struct merged_timeline {
	FILE *out;
	double origin_us;
	json_int_t events, dropped, written;
	json_t *pids; /* that are taken */
};

static json_t *load(const char *path, struct error *err)
{
	FILE *in = fopen(path, "re");
	json_error_t fault;

	if (!in) {
		error_set(err, "usage", NULL, "cannot read %.300s: %m", path);
		return NULL;
	}
	char mark[3];

	if (fread(mark, 1, sizeof mark, in) != sizeof mark || memcmp(mark, "\xef\xbb\xbf", sizeof mark) != 0)
		rewind(in);
	json_t *json = json_loadf(in, 0, &fault);

	fclose(in);
	if (!json)
		error_set(err, "usage", NULL, "%.300s: line %d: this is not valid JSON: %s", path, fault.line,
			  fault.text);
	return json;
}

/* The files may have been moved together since they were saved. */
static void find_beside(char found[PATH_MAX], const char *result_path, const char *saved_path)
{
	int folder = (int)(basename(result_path) - result_path);

	snprintf(found, PATH_MAX, "%.*s%s", folder, result_path, basename(saved_path));
	if (access(found, F_OK) != 0)
		snprintf(found, PATH_MAX, "%s", saved_path);
}

static json_t *load_timeline(const struct timeline_files *files, const char *path)
{
	json_auto_t *json = load(path, files->err);
	const char *named = text_at(json_object_get(json, "trace"), "timeline_file");
	struct saved_file source = { 0 };

	snprintf(source.path, sizeof source.path, "%s", path);
	if (*named) {
		find_beside(source.path, path, named);
		json_decref(json);
		json = load(source.path, files->err);
	}
	if (json &&
	    (!json_is_array(json_object_get(json, "traceEvents")) || !json_object_get(json, "rdmameter")))
		error_set(files->err, "usage", "save each rank's with 'trace --timeline timeline.%r.json'",
			  "%.300s is not the timeline of one rank, and names none", source.path);
	if (json && file_same(&source, files->target))
		error_set(files->err, "usage", "name a new file first",
			  "the merged timeline would replace %.300s", source.path);
	return error_held(files->err) ? NULL : json_incref(json);
}

static void write_event(struct merged_timeline *merged, const json_t *event)
{
	fputs(merged->written++ ? ",\n" : "\n", merged->out);
	json_dumpf(event, merged->out, DUMP_FLAGS);
}

/* Its rank plus one, since Perfetto keeps 0 for the kernel; or the next number that is free. */
static json_int_t name_track(struct merged_timeline *merged, const json_t *origin, size_t index)
{
	const json_t *rank = json_object_get(origin, "rank");
	json_int_t pid = json_is_number(rank)
				 ? (json_int_t)clamp((uint64_t)json_integer_value(rank), 0, INT32_MAX / 2) + 1
				 : 0;

	if (!pid || json_object_get(merged->pids, FORMAT("%lld", (long long)pid)))
		pid = INT32_MAX / 2 + 2 + (json_int_t)index;
	json_object_set_new(merged->pids, FORMAT("%lld", (long long)pid), json_true());
	struct label name = label_at(origin, "host");

	if (json_is_number(rank))
		name = label_of("rank %.0f on %s", json_number_value(rank), name.text);
	json_auto_t *event = json_pack("{ss ss sI s{ss}}", "name", "process_name", "ph", "M", "pid", pid,
				       "args", "name", name.text);

	write_event(merged, event);
	return pid;
}

static void add_timeline(struct merged_timeline *merged, const json_t *timeline, size_t index)
{
	const json_t *origin = json_object_get(timeline, "rdmameter");
	json_int_t pid = name_track(merged, origin, index);

	if (!index)
		merged->origin_us = number_at(origin, "began_unix_us") - MARGIN_US;
	double shift_us = number_at(origin, "began_unix_us") - merged->origin_us;

	for_each_at(event, timeline, "traceEvents") {
		object_add(event, "{sI sf}", "pid", pid, "ts", number_at(event, "ts") + shift_us);
		/* Each rank numbers its operations from 1. */
		if (json_object_get(event, "id"))
			json_object_set_new(
				event, "id",
				json_string(FORMAT("%lld.%.0f", (long long)pid, number_at(event, "id"))));
		if (json_is_object(event))
			write_event(merged, event);
	}
	merged->events += (uint32_t)integer_at(json_object_get(timeline, "otherData"), "events");
	merged->dropped += integer_at(json_object_get(timeline, "otherData"), "dropped") & (INT64_MAX >> 16);
}

static int write_all(FILE *out, const void *content)
{
	const struct timeline_files *files = content;
	json_auto_t *pids = json_object();
	struct merged_timeline merged = { out, .pids = pids };

	fputs(TIMELINE_OPENING ":\"ns\",\"traceEvents\":[", out);
	for (size_t i = 0; i < files->count; i++) {
		json_auto_t *timeline = load_timeline(files, files->paths[i]);

		if (!timeline)
			return -1;
		add_timeline(&merged, timeline, i);
	}
	fprintf(out, "\n],\"otherData\":{\"events\":%lld,\"dropped\":%lld}}\n", (long long)merged.events,
		(long long)merged.dropped);
	return 0;
}

/* Someone who takes the option for a flag would lose the first rank's timeline. */
static int check_target(const struct saved_file *target, const char *option, struct error *err)
{
	return file_check_kind(target, option, TIMELINE_OPENING ":\"ns\",\"traceEvents\"", err);
}

int timelines_merge(const char *const *paths, size_t count, const char *option, const char *pattern,
		    struct error *err)
{
	struct saved_file target;

	if (file_prepare(&target, option, pattern, err) || check_target(&target, option, err))
		return -1;
	return file_save(&target, write_all, &(struct timeline_files){ paths, count, &target, err }, err);
}
