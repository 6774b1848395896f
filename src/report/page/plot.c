/* SPDX-License-Identifier: BSD-2-Clause */
/* Curves and bars as inline SVG. */
#include "report/page/plot.h"

#include "report/page/html.h"
#include "report/rows.h"

#include <math.h>
#include <stdlib.h>

enum {
	FAR_BELOW = 5,
	MOST_FIGURES = 12,
	MOST_UNNUMBERED = 3,
	DASHES = 4,
	CURVES_PIXELS = 230,
	NUMBER_PIXELS = 14,
	PLACES_TRIED = 24,
	MOST_DOTS_SHOWN = 40,
	BARS_IN_FIGURE = 32,
	LONGEST_LABEL_BESIDE = 18
};
enum { BAR_PIXELS = 14, BAR_GAP_PIXELS = 3, GROUP_GAP_PIXELS = 7, LABEL_PIXELS = 17 };

/* The marks of one figure. */
struct panel {
	const struct plot *plot;
	FILE *out;
	const struct mark *first, *end;
	struct axis x, y;
};

void mark_remark(struct mark *mark, const json_t *rows, const char *const *names)
{
	TEXT_COPY(mark->remark, rows_marks(rows));
	for (; *names; names++) {
		const struct figure *figure = figure_named(*names);
		double value = rows_figure(rows, figure);

		if (value > 0)
			text_append(mark->remark, sizeof mark->remark, "%s%s %s", *mark->remark ? ", " : "",
				    figure->title, figure_show(figure, value).text);
	}
}

void plot_add(struct plot *plot, size_t file, const char *name, struct mark mark)
{
	if (plot->count == plot->room) {
		struct mark *more = reallocarray(plot->marks, 2 * plot->room + 64, sizeof mark);

		plot->broken |= !more;
		if (!more)
			return;
		plot->marks = more;
		plot->room = 2 * plot->room + 64;
	}
	plot->numbers = plot->numbers ?: json_object();
	if (!json_object_get(plot->numbers, name))
		json_object_set_new_nocheck(plot->numbers, name,
					    json_integer((json_int_t)json_object_size(plot->numbers)));
	mark.title = json_object_iter_key(json_object_iter_at(plot->numbers, name)) ?: "";
	mark.name = json_integer_value(json_object_get(plot->numbers, name));
	mark.file = file;
	plot->marks[plot->count++] = mark;
}

void plot_free(struct plot *plot)
{
	json_decref(plot->numbers);
	free(plot->marks);
}

static bool same_series(const struct mark *a, const struct mark *b)
{
	return a->name == b->name && a->file == b->file;
}

static int compare_marks(const void *left, const void *right)
{
	const struct mark *a = left, *b = right;

	if (same_series(a, b))
		return (a->x > b->x) - (a->x < b->x);
	if (a->name != b->name)
		return a->name < b->name ? -1 : 1;
	return a->file < b->file ? -1 : 1;
}

static void sort_marks(struct plot *plot)
{
	if (plot->count)
		qsort(plot->marks, plot->count, sizeof *plot->marks, compare_marks);
}

bool plot_has_curve(struct plot *plot)
{
	sort_marks(plot);
	for (size_t i = 1; i < plot->count; i++)
		if (same_series(&plot->marks[i - 1], &plot->marks[i]) &&
		    plot->marks[i - 1].x != plot->marks[i].x)
			return true;
	return false;
}

static struct html_text series_name(const struct panel *s, const struct mark *mark)
{
	const struct page *page = s->plot->page;

	return html(label_of(page->file_count > 1 ? "%s \u00b7 %s" : "%s", mark->title,
			     page->file_names[mark->file])
			    .text);
}

static void write_tip(const struct panel *s, const struct mark *mark, bool with_x)
{
	enum axis_unit unit = s->plot->y_unit;

	fprintf(s->out, "<title>%s\n%s", series_name(s, mark).text, axis_show(unit, mark->y).text);
	if (with_x)
		fprintf(s->out, " at %s",
			*mark->where ? mark->where : axis_show(s->plot->x_unit, mark->x).text);
	if (mark->low < mark->high)
		fprintf(s->out, "\nrepeats from %s to %s", axis_show(unit, mark->low).text,
			axis_show(unit, mark->high).text);
	fprintf(s->out, "%s%s</title>", *mark->remark ? "\n" : "", html(mark->remark).text);
}

static void open_svg(const struct panel *s, int pixels)
{
	fprintf(s->out, "<svg class=\"plot\" width=\"100%%\" height=\"%d\" role=\"img\" aria-label=\"%s\">\n",
		pixels, html(s->plot->title).text);
}

static void write_axis_title(FILE *out, const char *opening, const char *title, const struct axis *axis)
{
	html_element(out, opening, label_of(axis->logarithmic ? "%s (log scale)" : "%s", title).text);
}

/* A narrow screen hides the labels that are "minor". */
static void write_x_axis(FILE *out, const struct axis *axis, const char *title)
{
	for (unsigned i = 0; i < axis->tick_count; i++) {
		double x = axis_place(axis, axis->ticks[i]);

		fprintf(out,
			"<line class=\"grid\" x1=\"%.2f%%\" x2=\"%.2f%%\" y2=\"100%%\"/><text class=\"tick "
			"x%s\" x=\"%.2f%%\" y=\"100%%\" dy=\"18\">%s</text>\n",
			x, x, i % 2 && axis->tick_count > 3 ? " minor" : "", x,
			axis_label(axis->unit, axis->ticks[i]).text);
	}
	write_axis_title(out, "text class=\"axis x\" x=\"50%\" y=\"100%\" dy=\"37\"", title, axis);
}

static void write_y_axis(const struct panel *s)
{
	for (unsigned i = 0; i < s->y.tick_count; i++) {
		double y = 100 - axis_place(&s->y, s->y.ticks[i]);

		fprintf(s->out,
			"<line class=\"grid\" x2=\"100%%\" y1=\"%.2f%%\" y2=\"%.2f%%\"/><text class=\"tick "
			"y\" x=\"-8\" y=\"%.2f%%\" dy=\"4\">%s</text>\n",
			y, y, y, axis_label(s->y.unit, s->y.ticks[i]).text);
	}
	write_axis_title(s->out, "text class=\"axis y\" x=\"-66\" y=\"-16\"", s->plot->y_title, &s->y);
}

static void write_reference(const struct panel *s, bool upright)
{
	double place = axis_place(&s->y, s->plot->reference), y = 100 - place;

	if (!s->plot->reference)
		return;
	if (s->plot->reference > s->y.high * 1.001)
		fputs("<text class=\"reference end\" x=\"100%\" y=\"-6\">\u2191 ", s->out);
	else if (upright)
		fprintf(s->out,
			"<line class=\"reference\" x1=\"%.2f%%\" x2=\"%.2f%%\" y1=\"-4\" y2=\"100%%\"/><text "
			"class=\"reference %s\" x=\"%.2f%%\" y=\"-8\">",
			place, place, place > 50 ? "end" : "", place);
	else
		fprintf(s->out,
			"<line class=\"reference\" x2=\"100%%\" y1=\"%.2f%%\" y2=\"%.2f%%\"/><text "
			"class=\"reference end\" x=\"100%%\" y=\"%.2f%%\" dy=\"-6\">",
			y, y, y);
	fprintf(s->out, "%s, %s</text>\n", s->plot->reference_title,
		axis_label(s->y.unit, s->plot->reference).text);
}

/* A file has the same colour throughout a page that has several. Dashes show a line that another covers. */
static void open_series(const struct panel *s, const char *opening, const struct mark *mark, size_t number)
{
	bool several = s->plot->page->file_count > 1;
	size_t nth = mark->name - s->first->name;

	fprintf(s->out, "<%s class=\"s%zu c%zu d%zu\">", opening, number,
		several ? mark->file % PAGE_COLOURS : nth, nth % DASHES);
}

static const struct mark *series_end(const struct panel *s, const struct mark *first)
{
	const struct mark *end = first;

	while (end < s->end && same_series(first, end))
		end++;
	return end;
}

static void write_curve(const struct panel *s, const struct mark *first, const struct mark *end,
			size_t number)
{
	size_t dots = 0;

	open_series(s, "g", first, number);
	fputs("<svg viewBox=\"0 0 100 100\" preserveAspectRatio=\"none\"><path d=\"", s->out);
	for (const struct mark *m = first; m < end; m++) {
		dots += !m->quiet;
		if (!isnan(m->y))
			fprintf(s->out, "%c%.2f %.2f", m == first || isnan(m[-1].y) ? 'M' : 'L',
				axis_place(&s->x, m->x), 100 - axis_place(&s->y, m->y));
	}
	fputs("\"/></svg>\n", s->out);
	for (const struct mark *m = first; m < end; m++) {
		double x = axis_place(&s->x, m->x);

		if (m->quiet || isnan(m->y))
			continue;
		if (m->low < m->high)
			fprintf(s->out,
				"<line class=\"range\" x1=\"%.2f%%\" x2=\"%.2f%%\" y1=\"%.2f%%\" "
				"y2=\"%.2f%%\"/>",
				x, x, 100 - axis_place(&s->y, m->low), 100 - axis_place(&s->y, m->high));
		fprintf(s->out, "<circle cx=\"%.2f%%\" cy=\"%.2f%%\" r=\"%s\">", x,
			100 - axis_place(&s->y, m->y), dots > MOST_DOTS_SHOWN ? "1" : "3");
		write_tip(s, m, true);
		fputs("</circle>\n", s->out);
	}
	fputs("</g>", s->out);
}

/* A curve's number, which stands beside one of its points. */
struct curve_tag {
	const struct mark *mark;
	size_t number;
	double y; /* in percent from the top */
};

static int compare_tags(const void *left, const void *right)
{
	const struct curve_tag *a = left, *b = right;

	if (a->y != b->y)
		return a->y < b->y ? -1 : 1;
	return a->number < b->number ? -1 : 1;
}

/* Tags each curve at its point nearest to @x, from the top down. Returns how many. */
static size_t place_tags(const struct panel *s, double x, struct curve_tag tags[static PAGE_COLOURS])
{
	size_t count = 0, number = 0;

	for (const struct mark *first = s->first, *end; first < s->end; first = end) {
		const struct mark *nearest = NULL;

		end = series_end(s, first);
		number++;
		for (const struct mark *m = first; m < end; m++)
			if (!isnan(m->y) && (!nearest || fabs(m->x - x) < fabs(nearest->x - x)))
				nearest = m;
		if (nearest)
			tags[count++] =
				(struct curve_tag){ nearest, number, 100 - axis_place(&s->y, nearest->y) };
	}
	qsort(tags, count, sizeof *tags, compare_tags);
	return count;
}

/* The x at which the curves are most apart. */
static double widest_place(const struct panel *s)
{
	size_t points = series_end(s, s->first) - s->first;
	double best_x = 0, best = -1;
	struct curve_tag tags[PAGE_COLOURS];

	for (size_t i = 0; i < points; i += howmany(points, PLACES_TRIED)) {
		size_t count = place_tags(s, s->first[i].x, tags);
		double apart = 0;

		for (size_t n = 1; n < count; n++)
			apart += sqrt(tags[n].y - tags[n - 1].y);
		if (apart >= best) {
			best = apart;
			best_x = s->first[i].x;
		}
	}
	return best_x;
}

/* The tags of curves that nearly meet stand side by side. */
static void write_tags(const struct panel *s)
{
	struct curve_tag tags[PAGE_COLOURS];
	size_t count = place_tags(s, widest_place(s), tags), leader = 0;

	for (size_t i = 0; i < count; i++) {
		double x = axis_place(&s->x, tags[i].mark->x);

		if (tags[i].y - tags[leader].y > 100.0 * NUMBER_PIXELS / CURVES_PIXELS)
			leader = i;
		int dx = NUMBER_PIXELS * (int)(i - leader + 1);

		open_series(s, "g", tags[i].mark, tags[i].number);
		fprintf(s->out,
			"<text class=\"number x\" x=\"%.2f%%\" y=\"%.2f%%\" dx=\"%d\" "
			"dy=\"4\">%zu</text></g>\n",
			x, tags[leader].y, x > 50 ? -dx : dx, tags[i].number);
	}
}

static void write_legend(const struct panel *s, bool numbered)
{
	size_t number = 0;

	fputs("<ul class=\"legend\">", s->out);
	for (const struct mark *m = s->first; m < s->end; m = series_end(s, m)) {
		open_series(s, "li tabindex=\"0\"", m, ++number);
		if (numbered)
			fprintf(s->out, "<b class=\"number\">%zu</b>", number);
		fprintf(s->out,
			"<svg width=\"28\" height=\"10\" aria-hidden=\"true\"><path d=\"M0 "
			"5H28\"/></svg>%s</li>",
			series_name(s, m).text);
	}
	fputs("</ul>", s->out);
}

static void draw_curves(struct panel *s)
{
	size_t count = 0;
	double left = INFINITY, right = 0, bottom = INFINITY, top = 0;

	for (const struct mark *m = s->first; m < s->end; m++) {
		left = fmin(left, m->x);
		right = fmax(right, m->x);
		bottom = fmin(bottom, m->low < m->high ? m->low : m->y);
		top = fmax(top, fmax(m->y, m->high));
	}
	s->x = axis_fit(s->plot->x_unit, left, right);
	/* A reference that is far above would flatten the curves. */
	s->y = axis_fit(s->plot->y_unit, bottom,
			s->plot->reference < top * FAR_BELOW ? fmax(top, s->plot->reference) : top);
	fputs("<div class=\"frame curves\">", s->out);
	open_svg(s, CURVES_PIXELS);
	write_x_axis(s->out, &s->x, s->plot->x_title);
	write_y_axis(s);
	write_reference(s, false);
	for (const struct mark *m = s->first; m < s->end; m = series_end(s, m))
		write_curve(s, m, series_end(s, m), ++count);
	if (count > MOST_UNNUMBERED)
		write_tags(s);
	fputs("</svg></div>\n", s->out);
	write_legend(s, count > MOST_UNNUMBERED);
}

static void write_bar(const struct panel *s, const struct mark *m, int y)
{
	double start = axis_place(&s->y, m->x), end = axis_place(&s->y, m->x + m->y);

	fprintf(s->out,
		"<rect class=\"c%zu%s\" x=\"%.2f%%\" y=\"%d\" width=\"%.2f%%\" height=\"%d\" rx=\"2\">",
		m->file % PAGE_COLOURS, m->alarming ? " h4" : "", start, y, fmax(end - start, 0.4),
		BAR_PIXELS);
	write_tip(s, m, false);
	fputs("</rect>", s->out);
	if (m->low < m->high)
		fprintf(s->out,
			"<line class=\"range across\" x1=\"%.2f%%\" x2=\"%.2f%%\" y1=\"%d\" y2=\"%d\"/>",
			axis_place(&s->y, m->low), axis_place(&s->y, m->high), y + BAR_PIXELS / 2,
			y + BAR_PIXELS / 2);
	fprintf(s->out, "<text class=\"value\" x=\"%.2f%%\" dx=\"6\" y=\"%d\">%s</text>\n",
		fmax(end, axis_place(&s->y, m->high)), y + BAR_PIXELS - 3, axis_show(s->y.unit, m->y).text);
}

static void write_file_legend(const struct page *page)
{
	fputs("<ul class=\"legend\">", page->out);
	for (size_t i = 0; i < page->file_count; i++)
		fprintf(page->out, "<li><i class=\"c%zu\"></i>%s</li>", i % PAGE_COLOURS,
			html(page->file_names[i]).text);
	fputs("</ul>\n", page->out);
}

/* Short names stand beside their bars, and long ones above, where a phone has room for them. */
static void draw_bars(struct panel *s)
{
	size_t longest = 0, names = s->end[-1].name - s->first->name + 1;
	double most = s->plot->reference;
	int y = 0;

	for (const struct mark *m = s->first; m < s->end; m++) {
		most = fmax(most, fmax(m->x + m->y, m->high));
		longest = MAX(longest, strlen(m->title));
	}
	bool beside = longest <= LONGEST_LABEL_BESIDE;
	int gap = GROUP_GAP_PIXELS + (beside ? 0 : LABEL_PIXELS), pitch = BAR_PIXELS + BAR_GAP_PIXELS;

	s->y = axis_fit(s->plot->y_unit, 0, most);
	fprintf(s->out, "<div class=\"frame bars\" style=\"padding-left:%zupx\">",
		beside ? 7 * longest + 10 : 4);
	open_svg(s, (int)names * gap + (int)(s->end - s->first) * pitch + BAR_GAP_PIXELS);
	write_x_axis(s->out, &s->y, s->plot->y_title);
	write_reference(s, true);
	for (const struct mark *m = s->first; m < s->end; m++, y += pitch) {
		if (m == s->first || m->name != m[-1].name) {
			y += gap;
			fprintf(s->out,
				beside ? "<text class=\"name end\" x=\"-8\" y=\"%d\">%s</text>"
				       : "<text class=\"name\" y=\"%d\">%s</text>",
				beside ? y + BAR_PIXELS - 3 : y - 5, html(m->title).text);
		}
		write_bar(s, m, y);
	}
	fputs("</svg></div>\n", s->out);
	if (s->plot->page->file_count > 1)
		write_file_legend(s->plot->page);
}

struct plot_layout {
	void (*draw_panel)(struct panel *s);
	size_t most_names, most_series; /* in one figure */
	size_t most_panels;
};

/* The series of one name stay together as far as they fit, so that the files can be compared. */
static const struct mark *panel_end(const struct plot *plot, const struct plot_layout *layout,
				    const struct mark *first)
{
	const struct mark *end = first;

	for (size_t series = 0; end < plot->marks + plot->count; end++) {
		series += end == first || !same_series(end - 1, end);
		if (series > layout->most_series || end->name >= first->name + layout->most_names)
			break;
	}
	return end;
}

static size_t count_series(const struct plot *plot, const struct mark *first)
{
	size_t count = 0;

	for (const struct mark *m = first; m < plot->marks + plot->count; m++)
		count += m == first || !same_series(m - 1, m);
	return count;
}

static void draw(struct plot *plot, const struct plot_layout *layout)
{
	struct panel s = { plot, plot->page->out, plot->marks };
	const struct mark *end = plot->marks;
	size_t panels = 0;

	sort_marks(plot);
	for (; plot->count && end < plot->marks + plot->count && panels < layout->most_panels; panels++)
		end = panel_end(plot, layout, end);
	for (size_t n = 1; n <= panels; n++, s.first = s.end) {
		s.end = panel_end(plot, layout, s.first);
		html_figure(s.out,
			    label_of(panels > 1 ? "%s (%zu of %zu)" : "%s", plot->title, n, panels).text,
			    plot->caption);
		layout->draw_panel(&s);
		if (n == panels && count_series(plot, end))
			html_element(s.out, "p class=\"more\"",
				     label_of("%zu more are not drawn.", count_series(plot, end)).text);
		if (plot->broken)
			html_element(s.out, "p class=\"more\"",
				     "Memory ran out, and some marks are missing.");
		fputs("</figure>\n", s.out);
	}
	plot_free(plot);
}

void plot_curves(struct plot *plot)
{
	draw(plot, &(struct plot_layout){ draw_curves, MAX(PAGE_COLOURS / plot->page->file_count, 1),
					  PAGE_COLOURS, MOST_FIGURES });
}

void plot_bars(struct plot *plot)
{
	draw(plot, &(struct plot_layout){ draw_bars, plot->most_bars ?: BARS_IN_FIGURE, SIZE_MAX,
					  plot->most_bars ? 1 : MOST_FIGURES });
}
