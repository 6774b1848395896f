/* SPDX-License-Identifier: BSD-2-Clause */
/* The file of --out_json: valid JSON with one key a line, since scripts also read it with awk. */
#include "compat/perftest/save.h"

#include "result/result.h"

struct saved_content {
	const struct perftest_json *json;
	const struct error *failure;
};

/* A row's figures are kept as text, to have perftest's number of decimals, and are written @bare. */
static void write_object(FILE *out, const char *opening, json_t *object, bool bare)
{
	const char *key, *separator = "";
	json_t *value;

	fprintf(out, "%s{", opening);
	json_object_foreach(object, key, value) {
		fprintf(out, "%s\n\"%s\": ", separator, key);
		if (bare && json_is_string(value))
			fputs(json_string_value(value), out);
		else
			json_dumpf(value, out, JSON_ENCODE_ANY | RESULT_JSON_FLAGS);
		separator = ",";
	}
	fputs("\n}", out);
}

/* "results" is the last row, as in perftest's file, and comes last for those who take a key's last value. */
static int write_file(FILE *out, const void *argument)
{
	const struct saved_content *content = argument;
	const struct perftest_json *json = content->json;
	size_t count = json_array_size(json->rows);

	write_object(out, "{\n\"test_info\": ", json->info, false);
	write_object(out, ",\n\"rdmameter\": ", json->details, false);
	if (error_held(content->failure)) {
		json_auto_t *failure = error_to_json(content->failure);

		write_object(out, ",\n\"error\": ", failure, false);
	}
	for (size_t i = 0; count > 1 && i < count; i++)
		write_object(out, i ? ",\n" : ",\n\"all_results\": [\n", json_array_get(json->rows, i), true);
	fputs(count > 1 ? "\n]" : "", out);
	write_object(out, ",\n\"results\": ", json_array_get(json->rows, count - 1), true);
	return fputs("\n}\n", out) < 0 ? -1 : 0;
}

void perftest_json_save(struct perftest_json *json, const struct error *failure, struct error *err)
{
	if (*json->file.path)
		file_save(&json->file, write_file, &(struct saved_content){ json, failure }, err);
}
