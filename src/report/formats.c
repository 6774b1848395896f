/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of output formats, and their options. */
#include "report/formats.h"

#include "report/format_list.h"

#define DECLARE(name, files) extern const struct format name##_format;
#define ADDRESS(name, files) &name##_format,

FORMAT_LIST(DECLARE)

const struct format *const formats[MOST_FORMATS] = { FORMAT_LIST(ADDRESS) };

static bool is_offered(const struct format *format, enum format_use use)
{
	const bool serves[] = { format->row || format->end, format->report, format->compare };

	return format->name && serves[use];
}

size_t format_options(struct option_row options[static MOST_FORMATS], enum format_use use)
{
	size_t count = 0;

	for (size_t i = 0; formats[i]; i++) {
		const struct format *f = formats[i];

		if (!is_offered(f, use))
			continue;
		if (f->opening)
			options[count++] = (struct option_row){ f->name, OPTION_TEXT,
								offsetof(struct format_choice, paths[i]),
								.value = "FILE", .help = f->help };
		else
			options[count++] = (struct option_row){ f->name, OPTION_FLAG,
								offsetof(struct format_choice, printed[i]),
								.help = f->help };
	}
	return count;
}

const struct format *format_choose(const struct format_choice *choice, struct error *err)
{
	const struct format *chosen = formats[0];

	for (size_t i = 0; formats[i]; i++) {
		if (!choice->printed[i])
			continue;
		if (chosen->name) {
			error_set(err, "usage", NULL, "give only one of --%s and --%s", chosen->name,
				  formats[i]->name);
			return NULL;
		}
		chosen = formats[i];
	}
	return chosen;
}
