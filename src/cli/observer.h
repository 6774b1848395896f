/* SPDX-License-Identifier: BSD-2-Clause */
/* How a command follows a client's run: its rows go to the output, and a terminal gets a progress line. */
#pragma once

#include "cli/output.h"
#include "measure/client.h"

struct progress_line {
	struct output *output;
	bool on_terminal, drawn;
};

/* @output is open, and @line lasts for the run. It wants serial numbers if the result is kept or judged. */
struct observer observer_for(struct output *output, struct progress_line *line);

void progress_line_clear(struct progress_line *line);
