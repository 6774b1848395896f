/* SPDX-License-Identifier: BSD-2-Clause */
/* Log lines that carry the time since the thread's last one, so that a stall stands out. */
#include "lib/log.h"

#include "lib/file_pattern.h"
#include "lib/keep_errno.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <rdmameter.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LINE_BYTES = 1024 }; /* a pipe takes this much in one piece */

static pthread_once_t chosen = PTHREAD_ONCE_INIT, opened = PTHREAD_ONCE_INIT;
static char enabled[LINE_BYTES], host[HOST_NAME_MAX + 1];
static uint64_t began_ns;
static double stall_us = 500000;
static int fd = STDERR_FILENO;
static _Thread_local uint64_t last_ns;

static void choose_categories(void)
{
	snprintf(enabled, sizeof enabled, "%s", secure_getenv("RDMAMETER_LOG") ?: "");
}

/* Another library's constructor may log before this one has run. */
__attribute__((constructor)) static void remember_start(void)
{
	if (!began_ns)
		began_ns = rdmm_monotonic_ns();
}

void rdmm_log_enable(const char *categories)
{
	KEEP_ERRNO;

	pthread_once(&chosen, choose_categories);
	snprintf(enabled, sizeof enabled, "%s", categories ?: "");
}

static bool listed(const char *word)
{
	for (const char *at = enabled; *at; at += strspn(at, ", ")) {
		size_t length = strcspn(at, ", ");

		if (length == strlen(word) && strncasecmp(at, word, length) == 0)
			return true;
		at += length;
	}
	return false;
}

static void write_line(int cause, const char *format, va_list arguments)
{
	uint64_t now_ns = rdmm_monotonic_ns(), now_us = (now_ns - began_ns) / 1000;
	uint64_t gap_us = last_ns ? now_us - (last_ns - began_ns) / 1000 : 0;
	char line[LINE_BYTES];
	int head = snprintf(line, sizeof line, "%s:%x:%x: %" PRIu64 " us(%" PRIu64 " us%s): ", host, getpid(),
			    gettid(), now_us, gap_us, (double)gap_us > stall_us ? "!!!" : "");

	errno = cause; /* for %m */
	vsnprintf(line + head, sizeof line - head, format, arguments);
	size_t length = strlen(line);

	length -= line[length - 1] == '\n';
	for (size_t i = 0; i < length; i++)
		if (((unsigned char)line[i] < ' ' && line[i] != '\t') || line[i] == '\177')
			line[i] = '?';
	line[length] = '\n';
	last_ns = now_ns;
	while (write(fd, line, length + 1) < 0 && errno == EINTR)
		;
}

static __attribute__((format(printf, 1, 2))) void log_warning(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	write_line(errno, format, arguments);
	va_end(arguments);
}

/* Not by strtod(), whose decimal point is the program's locale's. */
static bool parse_time(const char *text, double *us)
{
	static const struct {
		const char *name;
		double us;
	} units[] = { { "ns", 1e-3 }, { "us", 1 }, { "ms", 1e3 }, { "s", 1e6 }, { "min", 6e7 }, { 0 } };
	const char *at = text;
	double value = 0, weight = 0.1;

	for (; *at >= '0' && *at <= '9'; at++)
		value = value * 10 + (*at - '0');
	for (at += *at == '.'; *at >= '0' && *at <= '9'; at++, weight /= 10)
		value += (*at - '0') * weight;
	for (int i = 0; at > text && units[i].name; i++) {
		if (strcasecmp(at + strspn(at, " "), units[i].name) == 0) {
			*us = value * units[i].us;
			return true;
		}
	}
	return false;
}

static void open_log(void)
{
	const char *pattern = secure_getenv("RDMAMETER_LOG_FILE"), *stall = secure_getenv("RDMAMETER_STALL");
	char path[PATH_MAX];

	remember_start();
	gethostname(host, sizeof host - 1);
	if (pattern && *pattern) {
		pattern_expand(path, sizeof path, pattern);
		int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);

		if (file < 0)
			log_warning("RDMAMETER_LOG_FILE: cannot write %.500s: %m", path);
		else
			fd = file;
	}
	if (stall && *stall && !parse_time(stall, &stall_us))
		log_warning("RDMAMETER_STALL: '%.80s' is not a time with a unit, such as 100ms; using 500ms",
			    stall);
}

void log_start_thread(void)
{
	KEEP_ERRNO;

	pthread_once(&opened, open_log);
	last_ns = last_ns ?: rdmm_monotonic_ns();
}

void rdmm_log_write(int *off, const char *category, const char *format, ...)
{
	KEEP_ERRNO;
	va_list arguments;

	pthread_once(&chosen, choose_categories);
	va_start(arguments, format);
	if (listed("all") || listed(category)) {
		pthread_once(&opened, open_log);
		write_line(saved_errno, format, arguments);
	} else {
		__atomic_store_n(off, 1, __ATOMIC_RELAXED);
	}
	va_end(arguments);
}
