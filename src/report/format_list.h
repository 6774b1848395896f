/* SPDX-License-Identifier: BSD-2-Clause */
/* The output formats. A new one is a file that defines NAME_format, for --NAME, and a line here. */
#pragma once

/*
 * X(NAME, FILES). In a folder of results, FILES are passed over; it is "" for a format that is read back.
 * This is a macro since the formats depend on files that need their names. The first is the default.
 */
/* clang-format off */
#define FORMAT_LIST(X) \
	X(plain, "") \
	X(json, "") \
	X(jsonl, "") \
	X(csv, "*.csv") \
	X(prometheus, "*.prom") \
	X(markdown, "*.md") \
	X(html, "*.html")
/* clang-format on */

#define FORMAT_NAME(name, files) #name,
#define FORMAT_FILES(name, files) files,
