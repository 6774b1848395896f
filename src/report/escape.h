/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps text from a file or a peer from being read as markup. */
#pragma once

#include <stdio.h>

/* What each ASCII character is written as, or NULL for itself. */
struct escapes {
	const char *of[128];
};

/* Writes the escaped @text into @to, cut to fit, and returns @to. */
char *escape(char *to, size_t room, const char *text, const struct escapes *escapes);

void escape_print(FILE *out, const char *text, const struct escapes *escapes);
