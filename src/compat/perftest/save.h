/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes the file of --out_json. */
#pragma once

#include "report/file.h"

struct perftest_json {
	struct saved_file file; /* without a path, nothing is written */
	json_t *info;		/* the banner's facts */
	json_t *rows;		/* objects whose values are numbers, as text */
	json_t *details;	/* what perftest's file has no key for */
};

/* The file includes @failure, if that is held. */
void perftest_json_save(struct perftest_json *json, const struct error *failure, struct error *err);
