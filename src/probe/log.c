/* SPDX-License-Identifier: BSD-2-Clause */
/* Log lines that carry the time since the thread's last one, so that a stall stands out. */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <rdmameter.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STALL_US = 500000, LINE_BYTES = 1024 };

static pthread_once_t once = PTHREAD_ONCE_INIT;
static const char *categories;
static char host[64];
static uint64_t began_ns;
static _Thread_local uint64_t last_us;

static void start(void)
{
	if (!categories)
		categories = getenv("RDMAMETER_LOG");
	gethostname(host, sizeof host - 1);
	began_ns = rdmm_monotonic_ns();
}

void rdmm_log_enable(const char *list)
{
	categories = list;
	pthread_once(&once, start);
}

static bool listed(const char *word)
{
	for (const char *at = categories; at && *at; at += strspn(at, ", ")) {
		size_t length = strcspn(at, ", ");

		if (length == strlen(word) && strncasecmp(at, word, length) == 0)
			return true;
		at += length;
	}
	return false;
}

static void write_line(const char *format, va_list arguments)
{
	uint64_t now_us = (rdmm_monotonic_ns() - began_ns) / 1000, gap_us = now_us - last_us;
	char line[LINE_BYTES];
	int head = snprintf(line, sizeof line, "%s:%x:%x: %" PRIu64 " us(%" PRIu64 " us%s): ", host, getpid(),
			    gettid(), now_us, gap_us, last_us && gap_us > STALL_US ? "!!!" : "");

	vsnprintf(line + head, sizeof line - head, format, arguments);
	size_t length = strlen(line);

	line[length] = '\n';
	last_us = now_us;
	(void)!write(STDERR_FILENO, line, length + 1);
}

void rdmm_log_write(int *off, const char *category, const char *format, ...)
{
	int saved = errno;
	va_list arguments;

	pthread_once(&once, start);
	va_start(arguments, format);
	if (listed("all") || listed(category))
		write_line(format, arguments);
	else
		__atomic_store_n(off, 1, __ATOMIC_RELAXED);
	va_end(arguments);
	errno = saved;
}
