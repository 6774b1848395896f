/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether a difference between two sets of repeats is more than their noise: Yuen's test, on logarithms. */
#include "report/noise.h"

#include "util/values.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_FREEDOM = 200, HALVINGS = 40 };

/* A count may be 0, and any other figure that is has lost everything. */
static double to_log(const struct figure *figure, double value)
{
	return figure->measure == MEASURE_COUNT ? log1p(value) : log(fmax(value, 1e-12));
}

/*
 * A trimmed mean, with Yuen's estimate of its variance: each value that was left out counts as the nearest
 * that was kept. A disturbance only ever lengthens a tail, so that is trimmed from above alone.
 */
struct sample sample_of(const struct figure *figure, double *values, size_t count)
{
	size_t first = figure->is_tail ? 0 : count / 5;
	size_t last = count - 1 - (figure->is_tail ? 2 * count / 5 : count / 5);
	double sum = 0, kept_sum = 0, squares = 0;

	sort_values(values, count);
	for (size_t i = 0; i < count; i++)
		sum += to_log(figure, values[clamp(i, first, last)]);
	for (size_t i = 0; i < count; i++)
		squares += pow(to_log(figure, values[clamp(i, first, last)]) - sum / (double)count, 2);
	for (size_t i = first; i <= last; i++)
		kept_sum += to_log(figure, values[i]);
	struct sample s = { count, last - first + 1, .least = values[0], .most = values[count - 1] };

	s.log_value = kept_sum / (double)s.kept;
	s.variance = s.kept > 1 ? squares / (double)(s.kept - 1) : NAN;
	s.value = figure->measure == MEASURE_COUNT ? expm1(s.log_value) : exp(s.log_value);
	s.value = fmin(fmax(s.value, values[first]), values[last]);
	return s;
}

struct difference difference_between(const struct sample *old, const struct sample *new)
{
	double a = (old->kept > 1 ? old : new)->variance / (double)old->kept;
	double b = (new->kept > 1 ? new : old)->variance / (double)new->kept;
	double freedom = (double)(old->kept + new->kept - 2);

	if (old->kept > 1 && new->kept > 1 && a + b > 0)
		freedom = (a + b) * (a + b) /
			  (a * a / (double)(old->kept - 1) + b * b / (double)(new->kept - 1));
	return (struct difference){ new->log_value - old->log_value, sqrt(a + b),
				    (unsigned)fmin(fmax(round(freedom), 1), MOST_FREEDOM) };
}

/* Student's distribution beyond tan(@angle) * sqrt(@freedom), on both sides. The series is exact. */
static double tails(double angle, unsigned freedom)
{
	double cosine = cos(angle), term = freedom % 2 ? cosine : 1, sum = 0;

	for (unsigned power = freedom % 2; power + 2 <= freedom; power += 2) {
		sum += term;
		term *= cosine * cosine * (power + 1) / (power + 2);
	}
	return 1 - (freedom % 2 ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum);
}

double difference_chance(const struct difference *d)
{
	return tails(atan2(fabs(d->value), d->error * sqrt(d->freedom)), d->freedom);
}

double difference_margin(const struct difference *d, double chance)
{
	double low = 0, high = M_PI_2;

	for (int i = 0; i < HALVINGS; i++) {
		if (tails((low + high) / 2, d->freedom) > chance)
			low = (low + high) / 2;
		else
			high = (low + high) / 2;
	}
	return tan(low) * sqrt(d->freedom) * d->error;
}

/* Benjamini and Hochberg's rule: the more that have plainly changed, the less is asked of each. */
double chance_for_each(double *chances, size_t count, double chance)
{
	size_t found = count;

	sort_values(chances, count);
	while (found > 1 && chances[found - 1] > chance * (double)found / (double)count)
		found--;
	return count ? chance * (double)found / (double)count : chance;
}

double robust_deviation(double *values, size_t count)
{
	double median = median_of_values(values, count);

	for (size_t i = 0; i < count; i++)
		values[i] = fabs(values[i] - median);
	return 1.4826 * median_of_values(values, count);
}
