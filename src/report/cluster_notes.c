/* SPDX-License-Identifier: BSD-2-Clause */
/* What a cluster's verdict says besides its findings. */
#include "report/cluster_notes.h"

#include "report/links.h"
#include "report/rows.h"
#include "util/hostlist.h"

enum { MOST_GROUPS = 8 };

static json_t *oversubscription_note(const json_t *result, const json_t *row)
{
	const json_t *found = json_object_get(row, "oversubscription");
	size_t groups = count_at(found, "groups");
	struct label note = label_of("%.0f links", number_at(found, "links"));

	if (count_at(result, "ends") > links_places(row))
		label_add(&note, " of rail %.0f", param_at(row, "rail"));
	label_add(&note, " are healthy alone, and slow only together: oversubscribed %.1f to 1",
		  number_at(found, "ratio"));
	for (size_t i = 0; i < MIN(groups, MOST_GROUPS); i++)
		label_add(&note, "%s%.80s", i ? " and " : " between ",
			  label_at(item_at(found, "groups", i), "hosts").text);
	if (groups > MOST_GROUPS)
		label_add(&note, " and %zu more groups", groups - MOST_GROUPS);
	return sentence("%s.", note.text);
}

static json_t *coverage_note(const json_t *row)
{
	double all = (double)links_places(row) * ((double)links_places(row) - 1);

	return sentence(
		"Pattern %s left out %.0f of the %.0f links, so it can miss a bad pair, path or uplink; "
		"--pattern pairs measures all.",
		value_label(value_at(row, "params.pattern")).text, number_at(row, "uncovered"), all);
}

static json_t *cover_note(const json_t *result)
{
	const json_t *cover = json_object_get(result, "cover");
	struct label note = label_of("Pattern cover ran %.0f links in %.0f rounds", number_at(cover, "links"),
				     number_at(cover, "rounds"));

	if (count_at(cover, "unused"))
		label_add(&note, ", and left out %zu of the cables between switches",
			  count_at(cover, "unused"));
	else if (json_is_array(json_object_get(cover, "unused")))
		label_add(&note, ", and left out no cable between switches");
	return sentence("%s. It can miss a bad pair.", note.text);
}

json_t *cluster_notes(const json_t *result)
{
	json_t *notes = json_array();
	const json_t *partial = NULL;

	for_each_row(row, result) {
		if (number_at(json_object_get(row, "oversubscription"), "links"))
			json_array_append_new(notes, oversubscription_note(result, row));
		if (number_at(row, "uncovered"))
			partial = row;
	}
	if (json_object_get(result, "cover"))
		json_array_append_new(notes, cover_note(result));
	else if (partial)
		json_array_append_new(notes, coverage_note(partial));
	return notes;
}

bool finding_is_of_rail(const json_t *finding)
{
	return text_is(finding, "kind", "slow_rail") || text_is(finding, "kind", "below_line_rate");
}

bool finding_is_of_many(const json_t *finding)
{
	return finding_is_of_rail(finding) || text_is(finding, "kind", "slow_group") ||
	       number_at(finding, "links") || count_at(finding, "hosts") > 2;
}

struct label finding_host_list(const json_t *finding)
{
	const char **names = new_array(count_at(finding, "hosts"), const char *);
	size_t count = 0;

	for_each_at(host, finding, "hosts")
		names[count++] = json_string_value(host) ?: "";
	char *list = hostlist_compress(names, count);
	struct label label = label_from(list);

	free(list);
	free(names);
	return label;
}
