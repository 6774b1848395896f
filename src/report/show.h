/* SPDX-License-Identifier: BSD-2-Clause */
/* Ways to show a number, for the columns of tables and the ticks of axes, beside those of util/quantity.h. */
#pragma once

#include "util/quantity.h"

/* @format takes one double. */
struct shown shown_of(const char *format, double value);

struct shown show_whole(double count);
struct shown show_seconds(double seconds); /* "-" for 0 */
struct shown show_size(double bytes);
struct shown show_per_second(double messages);
