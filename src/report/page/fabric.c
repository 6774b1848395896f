/* SPDX-License-Identifier: BSD-2-Clause */
/* Draws a fabric tier by tier, and marks the parts that findings name. */
#include "report/page/fabric.h"

#include "report/links.h"
#include "report/page/html.h"

enum { TIER_PX = 100, TOP_PX = 34, BOX_PX = 14, HOSTS_PX = 46, WIDTH_UNITS = 10000, MOST_TIERS = 8 };
enum { MOST_NAMED = 8, NAME_BYTES = 14, MOST_CABLES = 10000, MOST_NUMBERED = 20, MOST_MARKED = 200 };

struct drawn_switch {
	const json_t *json;
	size_t tier;
	double x; /* its middle, in percent */
};

struct drawing {
	FILE *out;
	const json_t *result;
	struct drawn_switch *switches; /* in the result's order */
	json_t *by_name;
	size_t count, tiers, in_tier[MOST_TIERS + 1];
};

static const char *name_of(const struct drawn_switch *sw)
{
	return text_at(sw->json, "name");
}

static int compare_names(const void *left, const void *right)
{
	return strverscmp(name_of(*(struct drawn_switch *const *)left),
			  name_of(*(struct drawn_switch *const *)right));
}

/* A switch with no host behind it is drawn among the leaves. */
static void place_switches(struct drawing *d)
{
	struct drawn_switch **sorted = new_array(d->count, struct drawn_switch *);
	size_t placed[MOST_TIERS + 1] = { 0 };

	for_each_at(json, d->result, "fabric") {
		struct drawn_switch *sw = sorted[index_of(json)] = &d->switches[index_of(json)];

		*sw = (struct drawn_switch){ json, clamp(integer_at(json, "tier"), 1, MOST_TIERS) };
		d->tiers = MAX(d->tiers, sw->tier);
		d->in_tier[sw->tier]++;
		json_object_set_new(d->by_name, name_of(sw), json_integer((json_int_t)index_of(json)));
	}
	qsort(sorted, d->count, sizeof(struct drawn_switch *), compare_names);
	for (size_t i = 0; i < d->count; i++)
		sorted[i]->x =
			100 * ((double)placed[sorted[i]->tier]++ + 0.5) / (double)d->in_tier[sorted[i]->tier];
	free(sorted);
}

static size_t tier_y(const struct drawing *d, size_t tier)
{
	return TOP_PX + (d->tiers - tier) * TIER_PX;
}

static size_t height_of(const struct drawing *d)
{
	return tier_y(d, 1) + HOSTS_PX + BOX_PX;
}

/* Within a tier it is an arc. */
static void write_cable(const struct drawing *d, const struct drawn_switch *a, const struct drawn_switch *b)
{
	double scale = WIDTH_UNITS / 100.0;

	fprintf(d->out, "M%.0f %zu", a->x * scale, tier_y(d, a->tier));
	if (a->tier == b->tier)
		fprintf(d->out, "Q%.0f %d ", (a->x + b->x) * scale / 2,
			(int)tier_y(d, a->tier) - 2 * TOP_PX + BOX_PX);
	fprintf(d->out, " %.0f %zu", b->x * scale, tier_y(d, b->tier));
}

static void open_cables(const struct drawing *d, const char *attributes)
{
	fprintf(d->out, "<svg viewBox=\"0 0 %d %zu\" preserveAspectRatio=\"none\"><path %s d=\"", WIDTH_UNITS,
		height_of(d), attributes);
}

/* The more there are, the fainter, so that a marked one stands out. */
static void write_cables(const struct drawing *d)
{
	size_t total = 0, seen = 0;

	for (size_t i = 0; i < d->count; i++)
		total += count_at(d->switches[i].json, "peers");
	open_cables(d, FORMAT("class=\"cables\" opacity=\"%.2f\"",
			      MAX(0.1, MIN(0.6, 100.0 / (double)(total + 1)))));
	for (size_t i = 0; i < d->count; i++)
		for_each_at(peer, d->switches[i].json, "peers")
			if ((size_t)json_integer_value(peer) < d->count &&
			    seen++ % (total / MOST_CABLES | 1) == 0)
				write_cable(d, &d->switches[i], &d->switches[json_integer_value(peer)]);
	fputs("\"/></svg>\n", d->out);
}

static void write_switch(const struct drawing *d, const struct drawn_switch *sw)
{
	double width = MIN(80.0 / (double)d->in_tier[sw->tier], 6);
	size_t y = tier_y(d, sw->tier), length = strlen(name_of(sw));

	fprintf(d->out, "<rect class=\"c7\" x=\"%.3f%%\" y=\"%zu\" width=\"%.3f%%\" height=\"%d\"><title>%s",
		sw->x - width / 2, y - BOX_PX / 2, width, BOX_PX, html(label_at(sw->json, "name").text).text);
	if (number_at(sw->json, "adapters"))
		fprintf(d->out, "\nadapters: %.0f", number_at(sw->json, "adapters"));
	fputs("</title></rect>\n", d->out);
	if (d->in_tier[sw->tier] <= MOST_NAMED)
		fprintf(d->out, "<text class=\"name x%s\" x=\"%.2f%%\" y=\"%zu\">%s</text>\n",
			d->in_tier[sw->tier] > 2 ? " minor" : "", sw->x, sw->tier == 1 ? y + 21 : y - 12,
			html(label_of("%.*s%s", NAME_BYTES, name_of(sw), length > NAME_BYTES ? "\u2026" : "")
				     .text)
				.text);
}

static void write_tier_names(const struct drawing *d)
{
	for (size_t tier = 1; tier <= d->tiers; tier++)
		fprintf(d->out,
			"<text class=\"tick y\" x=\"-14\" y=\"%zu\">tier %zu</text>"
			"<text class=\"tick y\" x=\"-14\" y=\"%zu\">(%zu)</text>\n",
			tier_y(d, tier) - 2, tier, tier_y(d, tier) + 11, d->in_tier[tier]);
	fprintf(d->out, "<text class=\"tick y\" x=\"-14\" y=\"%zu\">hosts</text>\n",
		tier_y(d, 1) + HOSTS_PX + 4);
}

static const struct drawn_switch *named_switch(const struct drawing *d, const json_t *part, size_t nth)
{
	const json_t *index =
		json_object_get(d->by_name, json_string_value(item_at(part, "switches", nth)) ?: "");

	return index ? &d->switches[json_integer_value(index)] : NULL;
}

/* A cable is a line with a dot in its middle, a switch a dot, and a host a dot below its leaf. */
static void mark_part(const struct drawing *d, const json_t *finding, const json_t *part, size_t number)
{
	const struct drawn_switch *one = named_switch(d, part, 0), *other = named_switch(d, part, 1);
	const char *class = count_at(finding, "alternatives") ? "warn" : "bad";

	if (!one)
		return;
	double x = one->x;
	size_t y = tier_y(d, one->tier);

	if (other) {
		open_cables(d, FORMAT("class=\"%s\"", class));
		write_cable(d, one, other);
		fputs("\"/></svg>", d->out);
		x = (x + other->x) / 2;
		y = one->tier == other->tier ? y - TOP_PX + BOX_PX / 2 : (y + tier_y(d, other->tier)) / 2;
	} else if (count_at(part, "hosts")) {
		fprintf(d->out,
			"<line class=\"range %s\" x1=\"%.2f%%\" x2=\"%.2f%%\" y1=\"%zu\" y2=\"%zu\"/>", class,
			x, x, y, y + HOSTS_PX);
		y += HOSTS_PX;
	}
	fprintf(d->out, "<circle class=\"%s\" cx=\"%.2f%%\" cy=\"%zu\" r=\"%d\"><title>%s</title></circle>",
		class, x, y, number <= MOST_NUMBERED ? 9 : 4, html(label_at(finding, "message").text).text);
	if (number <= MOST_NUMBERED)
		fprintf(d->out, "<text class=\"x marked\" x=\"%.2f%%\" y=\"%zu\">%zu</text>\n", x, y + 4,
			number);
}

static void write_marks(const struct drawing *d, const json_t *findings)
{
	for (size_t i = MIN(json_array_size(findings), MOST_MARKED); i > 0; i--) {
		const json_t *finding = json_array_get(findings, i - 1);

		for_each_at(part, finding, "alternatives")
			mark_part(d, finding, part, i);
		mark_part(d, finding, finding, i);
	}
}

static void write_legend(const struct drawing *d, const json_t *findings)
{
	fputs("<ul class=\"legend\">", d->out);
	for (size_t i = 0; i < MIN(json_array_size(findings), MOST_NUMBERED); i++) {
		const json_t *finding = json_array_get(findings, i);
		struct label name = list_label(json_object_get(finding, "hosts"), ", ");
		size_t others = count_at(finding, "alternatives");

		for_each_at(sw, finding, "switches") {
			const json_t *port = item_at(finding, "ports", index_of(sw));

			label_join(&name, " to ", value_label(sw).text);
			if (port && !json_is_null(port))
				label_add(&name, " port %s", value_label(port).text);
		}
		if (others)
			label_add(&name, ", or %zu more", others);
		fprintf(d->out, "<li><b class=\"number %s\">%zu</b>%s</li>", others ? "warn" : "bad", i + 1,
			html(name.text).text);
	}
	fputs("</ul>", d->out);
}

static void draw_fabric(const struct page *page, size_t file, const json_t *result)
{
	json_auto_t *by_name = json_object(), *findings = json_array();
	struct drawing d = { page->out, result, .by_name = by_name, .count = count_at(result, "fabric") };
	struct label title = { "The fabric" };

	d.switches = new_array(d.count, struct drawn_switch);
	place_switches(&d);
	for_each_at(finding, result, "findings")
		if (count_at(finding, "switches"))
			json_array_append(findings, finding);
	if (page->file_count > 1)
		label_add(&title, " \u00b7 %s", page->file_names[file]);
	html_figure(d.out, title.text,
		    "Switches by tier and by name. A fault is red, or amber if it is one of several parts.");
	fprintf(d.out,
		"<div class=\"frame fabric\"><svg class=\"plot\" role=\"img\" aria-label=\"The fabric\" "
		"width=\"100%%\" height=\"%zu\">",
		height_of(&d));
	write_cables(&d);
	for (size_t i = 0; i < d.count; i++)
		write_switch(&d, &d.switches[i]);
	write_tier_names(&d);
	write_marks(&d, findings);
	fputs("</svg></div>\n", d.out);
	write_legend(&d, findings);
	fputs("</figure>\n", d.out);
	free(d.switches);
}

void page_fabrics(const struct page *page)
{
	for_each_json(result, page->results)
		if (count_at(result, "fabric"))
			draw_fabric(page, index_of(result), result);
}

static int compare_places(const void *left, const void *right, void *switch_names)
{
	const char **names = switch_names;
	size_t a = *(const size_t *)left, b = *(const size_t *)right;

	return strverscmp(names[a], names[b]) ?: (a > b) - (a < b);
}

size_t *places_by_switch(const json_t *result, const json_t *row)
{
	size_t count = links_places(row), *places = new_array(count, size_t);
	const char **names = new_array(count, const char *);

	for (size_t i = 0; i < count; i++) {
		places[i] = i;
		names[i] = text_at(links_end(result, row, i), "switch");
	}
	qsort_r(places, count, sizeof *places, compare_places, names);
	free(names);
	return places;
}
