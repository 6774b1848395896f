/* SPDX-License-Identifier: BSD-2-Clause */
/* What went wrong, where, and what to try. */
#include "util/error.h"

#include "util/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set(struct error *err, const char *code, const char *remedy, const char *format, ...)
{
	va_list arguments;

	if (error_held(err))
		return;
	va_start(arguments, format);
	vsnprintf(err->message, sizeof err->message, format, arguments);
	va_end(arguments);
	TEXT_COPY(err->message, err->message);
	TEXT_COPY(err->code, code);
	TEXT_COPY(err->remedy, remedy ?: "");
}

int error_adopt(struct error *err, const struct error *from)
{
	if (!error_held(err))
		*err = *from;
	return -1;
}

int error_in_step(struct error *err, const char *step)
{
	if (!*err->step)
		TEXT_COPY(err->step, step);
	return -1;
}

bool error_is(const struct error *err, const char *code)
{
	return strcmp(err->code, code) == 0;
}

json_t *error_to_json(const struct error *err)
{
	return json_pack("{ss so so si so}", "code", err->code, "message", text_to_json(err->message),
			 "remedy", text_to_json(err->remedy), "end", err->end, "step",
			 text_to_json(err->step));
}

void error_from_json(struct error *err, const json_t *json)
{
	const char *code = text_at(json, "code"), *message = text_at(json, "message");

	*err = (struct error){ .end = json_integer_value(json_object_get(json, "end")) == END_FAR };
	error_set(err, *code ? code : "protocol", text_at(json, "remedy"), "%s",
		  *message ? message : "no reason was given");
	TEXT_COPY(err->step, text_at(json, "step"));
}
