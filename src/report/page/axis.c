/* SPDX-License-Identifier: BSD-2-Clause */
/* An axis: its range, its ticks and their labels. */
#include "report/page/axis.h"

#include "report/show.h"

#include <math.h>
#include <string.h>

enum { STEPS = 5, LOGARITHMIC_FROM = 20 };
enum { MINUTE = 60, HOUR = 3600, DAY = 86400 };
#define HAIR 1e-9

static void add_tick(struct axis *axis, double value)
{
	if (axis->tick_count < MOST_TICKS && value >= axis->low * (1 - HAIR) &&
	    value <= axis->high * (1 + HAIR))
		axis->ticks[axis->tick_count++] = value;
}

/* The nearest of 1, 2 and 5 times a power of ten, at or above @value, or at or below it. */
static double round_number(double value, bool up)
{
	static const double digits[] = { 1, 2, 5, 10 };
	double power = pow(10, floor(log10(value)));
	size_t i = 1;

	while (i < 3 && digits[i] * power < value * (up ? 1 - HAIR : 1 + HAIR))
		i++;
	return power * digits[up && value > power * (1 + HAIR) ? i : i - 1];
}

static void fit_linear(struct axis *axis, double most)
{
	static const double minutes[] = { 1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720 };
	double step = round_number(most / STEPS, true);

	if (axis->unit == AXIS_ELAPSED && step > 20) {
		step = DAY * ceil(round_number(most / STEPS / DAY, true));
		for (size_t i = ARRAY_SIZE(minutes); i-- && minutes[i] * MINUTE >= most / STEPS;)
			step = minutes[i] * MINUTE;
	}

	if (axis->unit == AXIS_NINES || axis->unit == AXIS_COUNT)
		step = ceil(step);
	axis->high = step * ceil(most / step * (1 - HAIR));
	for (int i = 0; i <= STEPS; i++)
		add_tick(axis, i * step);
}

static void fit_powers_of_two(struct axis *axis, double least, double most)
{
	int first = (int)floor(log2(least)), last = MAX((int)ceil(log2(most)), first + 1);
	int stride = howmany(last - first, STEPS + 1);

	axis->low = exp2(first);
	axis->high = exp2(last);
	for (int power = first; power <= MIN(last, 63); power += stride)
		add_tick(axis, exp2(power));
}

static void fit_decades(struct axis *axis, double least, double most)
{
	axis->low = round_number(least, false);
	axis->high = round_number(most, true);
	double span = log10(axis->high / axis->low);

	for (int power = (int)floor(log10(axis->low)); pow(10, power) <= axis->high * (1 + HAIR);
	     power += (int)ceil(span / (STEPS + 1))) {
		add_tick(axis, pow(10, power));
		if (span < 2.1) {
			add_tick(axis, 2 * pow(10, power));
			add_tick(axis, 5 * pow(10, power));
		}
	}
}

struct axis axis_fit(enum axis_unit unit, double least, double most)
{
	struct axis axis = { unit };
	bool doubles = unit == AXIS_BYTES || unit == AXIS_DOUBLING;

	axis.logarithmic = doubles || ((unit == AXIS_NS || unit == AXIS_RATE) && least > HAIR &&
				       most > least * LOGARITHMIC_FROM);
	if (doubles)
		fit_powers_of_two(&axis, fmax(least, 1), fmax(most, 1));
	else if (axis.logarithmic)
		fit_decades(&axis, least, most);
	else
		fit_linear(&axis, most > HAIR ? most : 1);
	return axis;
}

double axis_place(const struct axis *axis, double value)
{
	double share =
		axis->logarithmic ? log(value / axis->low) / log(axis->high / axis->low) : value / axis->high;

	return 100 * fmin(fmax(share, 0), 1);
}

static struct shown show_elapsed(double seconds)
{
	if (seconds < 2 * MINUTE && seconds != MINUTE)
		return show_ns(seconds * SECOND);
	return seconds < HOUR ? shown_of("%.4g min", seconds / MINUTE) : shown_of("%.5g h", seconds / HOUR);
}

static struct shown show_nines(double nines)
{
	return shown_of("%.12g%%", 100 - 100 * pow(10, -nines));
}

struct shown axis_show(enum axis_unit unit, double value)
{
	static struct shown (*const shows[])(double) = {
		[AXIS_COUNT] = show_count,     [AXIS_BYTES] = show_size,      [AXIS_NS] = show_ns,
		[AXIS_GBPS] = show_bit_rate,   [AXIS_RATE] = show_per_second, [AXIS_NINES] = show_nines,
		[AXIS_ELAPSED] = show_elapsed, [AXIS_DOUBLING] = show_whole,
	};

	return shows[unit](value);
}

struct shown axis_label(enum axis_unit unit, double value)
{
	struct shown shown = value || unit == AXIS_NINES ? axis_show(unit, value) : (struct shown){ "0" };
	char *space = strchr(shown.text, ' '), *end = space;

	if (!space || !strchr(shown.text, '.'))
		return shown;
	while (end[-1] == '0')
		end--;
	memmove(end - (end[-1] == '.'), space, strlen(space) + 1);
	return shown;
}
