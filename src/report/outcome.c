/* SPDX-License-Identifier: BSD-2-Clause */
/* How a run ended, and what could not be judged. */
#include "report/outcome.h"

#include "report/rows.h"

struct label result_unfinished(const json_t *result)
{
	const json_t *last = result_last_row(result);

	if (result_failed(result))
		return label_of("failed (%.600s)", text_at(json_object_get(result, "error"), "message"));
	if (flag_at(result, "partial"))
		return label_of("had not finished when this was saved");
	if (result_has_error(result) && (!flag_at(last, "last") || row_is_cut_short(last)))
		return label_of("was interrupted");
	if (flag_at(result, "rows_only"))
		return label_of("may not have finished, as no line of its --jsonl is marked as the last");
	return (struct label){ "" };
}

void not_judged_add(json_t *document, const char *code, const char *remedy, json_t *message)
{
	json_t *entry = error_to_json(&(struct error){ 0 });

	object_add(entry, "{ss so so}", "code", code, "message", message, "remedy", text_to_json(remedy));
	append_at(document, "not_judged", entry);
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
