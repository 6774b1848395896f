/* SPDX-License-Identifier: BSD-2-Clause */
/* Standard output that never blocks, so that a reader who pauses cannot stop a run. */
#include "host/spool.h"

#include "host/process.h"
#include "util/bytes.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FULL_BYTES (16 * MIB)

enum { SIGNAL_CHECK_MS = 200 };

static struct {
	FILE *stream;
	FILE *plain; /* the stdout that was */
	struct bytes text;
	size_t written;
	int cause; /* of the first write that failed */
} spool;

static bool reader_is_ready(int timeout_ms)
{
	return poll(&(struct pollfd){ STDOUT_FILENO, POLLOUT, 0 }, 1, timeout_ms) > 0;
}

/* O_NONBLOCK would reach all who share the descriptor. A pipe that is ready takes PIPE_BUF bytes at once. */
size_t spool_drain(void)
{
	while (spool.written < spool.text.used && !spool.cause && reader_is_ready(0)) {
		ssize_t count = write(STDOUT_FILENO, spool.text.data + spool.written,
				      MIN(spool.text.used - spool.written, PIPE_BUF));

		if (count >= 0)
			spool.written += count;
		else if (errno != EAGAIN && errno != EINTR)
			spool.cause = errno;
	}
	if (spool.written == spool.text.used || spool.cause)
		spool.written = spool.text.used = 0;
	return spool.text.used - spool.written;
}

bool spool_is_full(void)
{
	return spool_drain() && spool.text.used >= FULL_BYTES;
}

static ssize_t append(UNUSED void *cookie, const char *text, size_t length)
{
	bytes_append(&spool.text, text, length);
	spool_drain();
	errno = spool.cause;
	return spool.cause ? 0 : (ssize_t)length;
}

FILE *spool_start(void)
{
	fflush(stdout);
	spool.stream = memory_or_exit(fopencookie(NULL, "w", (cookie_io_functions_t){ .write = append }));
	if (isatty(STDOUT_FILENO))
		setlinebuf(spool.stream);
	spool.plain = stdout;
	stdout = stderr;
	return spool.stream;
}

FILE *spool_stream(void)
{
	return spool.stream ?: stdout;
}

/* The supervisor has blocked them, so they must be asked for. */
static bool take_signal(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	return sigtimedwait(&signals, NULL, &(struct timespec){ 0 }) > 0;
}

int spool_finish(struct error *err)
{
	if (!spool.plain)
		return 0;
	stdout = spool.plain;
	fclose(spool.stream);
	take_signal(); /* it was meant for the run */
	while (spool_drain())
		if (!reader_is_ready(SIGNAL_CHECK_MS) && take_signal())
			spool.cause = EINTR;
	int cause = spool.cause;

	free(spool.text.data);
	memset(&spool, 0, sizeof spool);
	return cause ? fail(err, "output", NULL, "cannot write the result: %s", strerror(cause)) : 0;
}
