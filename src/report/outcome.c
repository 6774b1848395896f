/* SPDX-License-Identifier: BSD-2-Clause */
/* What could not be judged. */
#include "report/outcome.h"

#include "report/rows.h"
#include "result/result.h"
#include "util/text.h"

#include <stdarg.h>
#include <string.h>

struct label result_unfinished(const json_t *result)
{
	const json_t *error = json_object_get(result, "error"), *rows = json_object_get(result, "results");
	const json_t *last = json_array_get(rows, json_array_size(rows) - 1);
	bool interrupted = strcmp(text_at(error, "code"), "interrupted") == 0;
	struct label why = { "" };

	if (json_is_object(error) && !interrupted)
		snprintf(why.text, sizeof why.text, "failed (%.600s)", label_at(error, "message").text);
	else if (flag_at(result, "partial"))
		TEXT_COPY(why.text, "had not finished when this was saved");
	else if (interrupted && (!flag_at(last, "last") || row_is_cut_short(last)))
		TEXT_COPY(why.text, "was interrupted");
	else if (flag_at(result, "rows_only"))
		TEXT_COPY(why.text, "may not have finished, as no line of its --jsonl is marked as the last");
	return why;
}

void not_judged_add(json_t *document, const char *code, const char *remedy, const char *format, ...)
{
	char message[1400];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof message, format, arguments);
	va_end(arguments);
	if (!json_is_array(json_object_get(document, "not_judged")))
		json_object_set_new(document, "not_judged", json_array());
	json_t *entry = error_to_json(&(struct error){ .code = "not_judged" });

	json_object_update_new(entry, json_pack("{ss so so}", "code", code, "message", text_to_json(message),
						"remedy", text_to_json(remedy)));
	json_array_append_new(json_object_get(document, "not_judged"), entry);
}

struct summary not_judged_summary(const json_t *not_judged)
{
	const json_t *first = json_array_get(not_judged, 0);
	struct summary said = { "" };

	text_append(said.text, sizeof said.text, "%s", label_at(first, "message").text);
	if (json_array_size(not_judged) > 1)
		text_append(said.text, sizeof said.text, ", and %zu more", json_array_size(not_judged) - 1);
	if (*text_at(first, "remedy"))
		text_append(said.text, sizeof said.text, ". To settle it, %s",
			    label_at(first, "remedy").text);
	return said;
}
