/* SPDX-License-Identifier: BSD-2-Clause */
/* Writing HTML. Whatever comes from a file goes through these, and so stays text. */
#pragma once

#include "util/error.h"

#include <stdio.h>

/* For an element's content, or an attribute's between double quotes. A line break is kept. */
PRINTF(2, 3) void html_text(FILE *out, const char *format, ...);

/* A whole element. @opening is its name and any attributes, and is written as it is. */
PRINTF(3, 4) void html_element(FILE *out, const char *opening, const char *format, ...);

/* Starts a figure with its caption; the caller closes it. @caption may be NULL. */
void html_figure(FILE *out, const char *title, const char *caption);

/* The files page.css and page.js, which the build turns into strings. */
extern const char page_css[], page_js[];
