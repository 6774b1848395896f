/* SPDX-License-Identifier: BSD-2-Clause */
/* Passes a client's rows to the output, and draws the progress line. */
#include "cli/observer.h"

#include <poll.h>
#include <unistd.h>

/* Not after Ctrl-S, when a write would hold up the run. */
static bool terminal_is_ready(void)
{
	return poll(&(struct pollfd){ STDERR_FILENO, POLLOUT, 0 }, 1, 0) > 0;
}

void progress_line_clear(struct progress_line *line)
{
	if (!line->drawn || !terminal_is_ready())
		return;
	fputs("\r\033[K", stderr);
	line->drawn = false;
}

static void show_progress(void *context, const struct progress *progress)
{
	struct progress_line *line = context;

	if (!line->on_terminal || (!progress->flow && !progress->trial) || !terminal_is_ready())
		return;
	progress_line_clear(line);
	fprintf(stderr, "[%llu", (unsigned long long)progress->row + 1);
	if (progress->rows)
		fprintf(stderr, "/%llu", (unsigned long long)progress->rows);
	fputs("] ", stderr);
	if (progress->flow)
		fprintf(stderr, "%s %s %s", test_names[progress->flow->test], op_names[progress->flow->op],
			show_bytes(progress->flow->size_bytes).text);
	else
		fputs(trial_names[progress->trial->kind], stderr);
	if (progress->adapter)
		fprintf(stderr, " on %s", progress->adapter);
	if (progress->elapsed_ns >= SECOND)
		fprintf(stderr, ", %llu s", progress->elapsed_ns / SECOND);
	if (progress->fraction >= 0)
		fprintf(stderr, ", %.0f%%", 100 * progress->fraction);
	line->drawn = true;
}

static int show_row(void *context, const json_t *row, struct error *err)
{
	struct progress_line *line = context;

	progress_line_clear(line);
	return output_row(line->output, row, err);
}

static void checkpoint(void *context, json_t *running)
{
	struct progress_line *line = context;

	output_checkpoint(line->output, running);
}

struct observer observer_for(struct output *output, struct progress_line *line)
{
	*line = (struct progress_line){ output, isatty(STDERR_FILENO) && !output->verbose };
	return (struct observer){
		.row = show_row,
		.progress = show_progress,
		.wants_frequent_progress = line->on_terminal,
		.context = line,
		.checkpoint = output_has_checkpoints(output) ? checkpoint : NULL,
		.wants_serials = output->pattern || output->expect.count || output->format == &json_format,
	};
}
