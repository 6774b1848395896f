/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether a difference between two sets of repeats is more than their noise: Welch's test. */
#include "report/noise.h"

#include <math.h>

enum { MOST_FREEDOM = 200, HALVINGS = 40 };

struct difference difference_between(const struct estimate *old, const struct estimate *new)
{
	double a = (old->kept > 1 ? old : new)->spread / (double)old->kept;
	double b = (new->kept > 1 ? new : old)->spread / (double)new->kept;
	double freedom = (double)(old->kept + new->kept - 2);

	if (old->kept > 1 && new->kept > 1 && a + b > 0)
		freedom = (a + b) * (a + b) /
			  (a * a / (double)(old->kept - 1) + b * b / (double)(new->kept - 1));
	return (struct difference){ new->value - old->value, sqrt(a + b),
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

	for (int i = 0; i < HALVINGS; i++)
		*(tails((low + high) / 2, d->freedom) > chance ? &low : &high) = (low + high) / 2;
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
