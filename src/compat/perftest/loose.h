/* SPDX-License-Identifier: BSD-2-Clause */
/* perftest runs with many values that are not what an option asks for. So do we, and say what we made of
 * them. */
#pragma once

#include "compat/perftest/options.h"

/* option_set(), and if that refuses @text, perftest's reading of it. */
int loose_set(const struct option_row *row, struct options *options, const char *text, struct error *err);

/* A real number of at least @least, less any text after it. Takes NULL, and then leaves @value alone. */
int loose_real(const char *name, const char *text, double least, double *value, struct error *err);

/* Of two options that cannot both apply, drops the one that perftest does. */
void loose_drop_overridden(struct options *options);
