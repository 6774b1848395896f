/* SPDX-License-Identifier: BSD-2-Clause */
/* Writing HTML. Whatever comes from a file goes through these, and so stays text. */
#pragma once

#include <stdio.h>

struct html_text {
	char text[8192];
};

/* For an element's content, or an attribute's between double quotes. */
struct html_text html(const char *text);

/* A whole element. @opening is its name and any attributes, and is written as it is. */
void html_element(FILE *out, const char *opening, const char *text);

/* Starts a figure; the caller closes it. @caption may be NULL. */
void html_figure(FILE *out, const char *title, const char *caption);

/* The files page.css and page.js, which the build turns into strings. */
extern const char page_css[], page_js[];
