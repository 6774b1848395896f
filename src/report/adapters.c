/* SPDX-License-Identifier: BSD-2-Clause */
/* Shows each adapter's figures, and the command adapters' table. */
#include "report/adapters.h"

#include "config/settings.h"
#include "report/rows.h"
#include "report/text.h"

json_t *adapter_rows(const json_t *row)
{
	static const char *const inherited[] = { "repeat", "status", "cut_short", "last", "load", "basis" };
	json_t *rows = json_array();

	for_each_at(entry, row, "adapters") {
		json_t *own = json_object();

		json_object_update(own, entry);
		json_object_update_new(own, row_identity(row));
		for (size_t i = 0; i < ARRAY_SIZE(inherited); i++)
			json_object_set(own, inherited[i], json_object_get(row, inherited[i]));
		json_object_set_new(own, "kind", json_string("adapter"));
		json_object_set(json_object_get(own, "params"), "adapter", json_object_get(entry, "device"));
		json_array_append_new(rows, own);
	}
	return rows;
}

static struct shown show_share(double share)
{
	return shown_of("%.1f%%", 100 * share);
}

static struct label remarks_of(const json_t *entry)
{
	struct label said = label_from(flag_at(entry, "starved") ? "starved" : "");

	label_join(&said, ", ", flag_at(entry, "cpu_bound") ? "CPU bound" : "");
	if (number_at(entry, "lost"))
		label_join(&said, ", ", label_of("%s lost", show_count(number_at(entry, "lost")).text).text);
	return said;
}

/* "mlx5_3:1", or "mlx5_3:1 to mlx5_5:1" if the far one has another name. */
static struct label pair_name(const json_t *entry)
{
	struct label name = label_at(entry, "device");

	if (!text_is(entry, "peer_device", text_at(entry, "device")))
		label_join(&name, " to ", text_at(entry, "peer_device"));
	return name;
}

void adapters_print_lines(FILE *out, const json_t *row)
{
	static const struct remark remarks[] = {
		{ "gbps", "  %12s", show_bit_rate },
		{ "mpps", "  %12s", show_message_rate },
		{ "line_share", "  %6s of line", show_share },
		{ "latency_ns.p50", "  median %8s", show_ns },
		{ "latency_ns.p99", "  p99 %8s", show_ns },
		{ "latency_ns.max", "  max %8s", show_ns },
		{ "gpu", "  GPU %s" },
		{ 0 },
	};
	int width = 0;

	if (count_at(row, "adapters") < 2 || !number_at(row, "operations"))
		return;
	for_each_at(entry, row, "adapters")
		width = MAX(width, (int)strlen(pair_name(entry).text));
	for_each_at(entry, row, "adapters") {
		fprintf(out, "  %-*s", width, pair_name(entry).text);
		text_remarks(out, entry, remarks);
		fprintf(out, *remarks_of(entry).text ? "  %s\n" : "%s\n", remarks_of(entry).text);
	}
}

/* An attempt that does not stand only keeps the place, so that the order is that of the first attempts. */
static void set_entry(json_t *entries, const char *key, const json_t *row, json_t *entry)
{
	if (!row_is_retest(row) || !json_object_get(entries, key))
		json_object_set(entries, key, entry);
}

/* A new object of the entries that stand in the rows of @test and @step, by their rail. */
static json_t *entries_by_rail(const json_t *result, const char *test, const char *step)
{
	json_t *entries = json_object();

	for_each_row(row, result)
		if (text_is(row, "test", test) && text_is(row, "step", step))
			for_each_at(entry, row, "adapters")
				set_entry(entries, value_label(json_object_get(entry, "rail")).text, row,
					  entry);
	return entries;
}

/* What the near end says of the adapter of @entry. */
static const json_t *facts_of(const json_t *result, const json_t *entry)
{
	for_each_at(facts, item_at(result, "ends", END_NEAR), "adapters") {
		struct label name = label_at(facts, "device");

		label_join(&name, ":", value_label(json_object_get(facts, "port")).text);
		if (text_is(entry, "device", name.text))
			return facts;
	}
	return NULL;
}

static void add_figures(struct table *table, const json_t *entry)
{
	table_add_cell(table, show_at(entry, "gbps", show_bit_rate).text);
	table_add_cell(table, show_at(entry, "line_share", show_share).text);
}

static void note_if_starved(struct label *said, const char *of, const json_t *entry)
{
	if (!flag_at(entry, "starved") && !flag_at(entry, "cpu_bound"))
		return;
	label_join(said, ", ", *said->text ? of : label_of("short of CPU: %s", of).text);
}

static void print_rails(FILE *out, const json_t *result, const struct markup *markup)
{
	static const struct column columns[] = { { "adapter", LEFT },
						 { "PCI", LEFT },
						 { "NUMA", RIGHT },
						 { "GPU", LEFT },
						 { "alone", RIGHT },
						 { "of line", RIGHT },
						 { "together", RIGHT },
						 { "of line", RIGHT },
						 { "latency", RIGHT },
						 { "", LEFT },
						 { 0 } };
	json_auto_t *alone = entries_by_rail(result, "bw", "alone");
	json_auto_t *together = entries_by_rail(result, "bw", "together");
	json_auto_t *latency = entries_by_rail(result, "lat", "alone");
	struct table table = { markup == &plain_markup ? NULL : "Adapters", columns };

	for_each_member(rail, entry, alone) {
		const json_t *facts = facts_of(result, entry);
		const char *gpu = *text_at(entry, "gpu") ? text_at(entry, "gpu") : text_at(facts, "gpu_pci");
		struct label said = { "" };

		table_add(&table, NULL,
			  CELLS(pair_name(entry).text, *text_at(facts, "pci") ? text_at(facts, "pci") : "-",
				show_at(entry, "numa_node", show_whole).text, *gpu ? gpu : "-"));
		add_figures(&table, entry);
		add_figures(&table, json_object_get(together, rail));
		table_add_cell(&table,
			       show_at(json_object_get(latency, rail), "latency_ns.p50", show_ns).text);
		note_if_starved(&said, "alone", entry);
		note_if_starved(&said, "together", json_object_get(together, rail));
		note_if_starved(&said, "latency", json_object_get(latency, rail));
		table_add_cell(&table, said.text);
	}
	table_print(out, &table, markup);
}

/* A line for each near adapter, and a column for each far one. */
static void print_pairs(FILE *out, const json_t *result, const struct markup *markup)
{
	struct column columns[MAX_RAILS + 2] = { { "from \\ to", LEFT } };
	struct table table = { "Every pair, alone", columns };
	json_auto_t *alone = entries_by_rail(result, "bw", "alone"), *pairs = json_object();
	size_t count = 0;

	for_each_row(row, result) {
		json_t *entry = item_at(row, "adapters", 0);

		if (entry && text_is(row, "test", "bw") && !text_is(row, "step", "together"))
			set_entry(member_at(pairs, text_at(entry, "device"), json_object),
				  text_at(entry, "peer_device"), row, entry);
	}
	for_each_member(rail, entry, alone)
		if (count < MAX_RAILS)
			columns[++count] = (struct column){ text_at(entry, "peer_device"), RIGHT };
	for_each_member(near, fars, pairs) {
		table_add(&table, NULL, CELLS(near));
		for (size_t i = 1; i <= count; i++) {
			const json_t *entry = json_object_get(fars, columns[i].title);
			struct label cell = label_from(show_at(entry, "gbps", show_bit_rate).text);

			label_join(&cell, " ", remarks_of(entry).text);
			table_add_cell(&table, cell.text);
		}
	}
	table_print(out, &table, markup);
}

static void print_rows(FILE *out, const json_t *result, const struct markup *markup)
{
	static const struct column columns[] = { { "row", LEFT },
						 { "adapter", LEFT },
						 { "bandwidth", RIGHT, "gbps", show_bit_rate },
						 { "of line", RIGHT, "line_share", show_share },
						 { "messages", RIGHT, "mpps", show_message_rate },
						 { "median", RIGHT, "latency_ns.p50", show_ns },
						 { "p99", RIGHT, "latency_ns.p99", show_ns },
						 { "", LEFT },
						 { 0 } };
	struct table table = { "Each adapter", columns };

	for_each_row(row, result)
		for_each_at(entry, row, "adapters")
			if (count_at(row, "adapters") > 1 && number_at(entry, "operations"))
				table_add(&table, entry,
					  CELLS(row_name(row, NAME_WHOLE).text, pair_name(entry).text,
						remarks_of(entry).text));
	table_print(out, &table, markup);
}

void adapters_print_tables(FILE *out, const json_t *result, const struct markup *markup)
{
	if (!text_is(result, "command", "adapters")) {
		print_rows(out, result, markup);
		return;
	}
	print_rails(out, result, markup);
	if (find_text(json_object_get(result, "results"), "step", "across"))
		print_pairs(out, result, markup);
}

void adapters_print_findings(FILE *out, const json_t *result)
{
	const char *before = "\n";

	if (text_is(result, "command", "doctor")) /* it lists them by host */
		return;
	for_each_at(finding, result, "findings") {
		if (!count_at(finding, "devices"))
			continue;
		fprintf(out, "%sFAULT  %s\n       %s\n", before, label_at(finding, "message").text,
			label_at(finding, "remedy").text);
		before = "";
	}
}
