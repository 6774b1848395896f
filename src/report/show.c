/* SPDX-License-Identifier: BSD-2-Clause */
/* Ways to show a number. */
#include "report/show.h"

#include <stdio.h>

struct shown shown_of(const char *format, double value)
{
	struct shown shown;

	snprintf(shown.text, sizeof shown.text, format, value);
	return shown;
}

struct shown show_whole(double count)
{
	return shown_of("%.0f", count);
}

struct shown show_size(double bytes)
{
	return show_bytes((uint64_t)bytes);
}

struct shown show_per_second(double messages)
{
	return show_message_rate(messages / 1e6);
}

struct shown show_seconds(double seconds)
{
	return seconds ? show_ns(seconds * SECOND) : (struct shown){ "-" };
}
