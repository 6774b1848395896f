/* SPDX-License-Identifier: BSD-2-Clause */
/* This process, and its children. */
#include "host/process.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <rdmameter.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_NS (3 * SECOND)
#define JSON_MARGIN_BYTES (128 * MIB)

enum { ALLOCATIONS_PER_CHECK = 4096 };

static uint64_t memory_limit = UNSET;

static uint64_t status_bytes(const char *status, const char *key)
{
	const char *line = strstr(status, key);

	return line ? strtoull(line + strlen(key), NULL, 10) * KIB : 0;
}

uint64_t process_resident_bytes(void)
{
	int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
	char status[16384];

	if (fd < 0)
		return 0;
	ssize_t length = read(fd, status, sizeof status - 1);

	close(fd);
	status[MAX(length, 0)] = '\0';
	return status_bytes(status, "\nVmRSS:") + status_bytes(status, "\nHugetlbPages:");
}

void process_limit_memory(uint64_t bytes)
{
	memory_limit = bytes;
}

uint64_t process_memory_left(void)
{
	if (memory_limit == UNSET)
		return UNSET;
	uint64_t used = process_resident_bytes();

	return memory_limit - MIN(used, memory_limit);
}

int stream_flush(FILE *out, struct error *err)
{
	bool failed_before = ferror(out);

	/* The cause of an earlier failure is gone, but one more write will meet it again. */
	errno = EIO;
	if (failed_before)
		fputc('\n', out);
	return fflush(out) || failed_before ? fail(err, "output", NULL, "cannot write the result: %m") : 0;
}

static void check_output(int status, UNUSED void *argument)
{
	struct error err = { 0 };

	if (status == EXIT_SUCCESS && stream_flush(stdout, &err))
		fatal(err.message);
}

/* Jansson would leave out what it has no room for, and a result with a figure missing would look whole. */
static void *allocate_or_exit(size_t bytes)
{
	static _Atomic unsigned count;

	/* A peer's message can grow eighty times as it is parsed. The margin leaves room to report in. */
	if (memory_limit != UNSET && ++count % ALLOCATIONS_PER_CHECK == 0 &&
	    process_resident_bytes() > memory_limit + JSON_MARGIN_BYTES)
		fatal("a test went past --max-memory");
	return memory_or_exit(malloc(bytes));
}

/* Unlike SIG_IGN, a handler is not passed on to a program that we start. */
static void do_nothing(UNUSED int number)
{
}

void process_begin(void)
{
	/* Or a socket would take a closed one's number, and get our output. Any use of these still fails. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_CLOEXEC | (fd == STDIN_FILENO ? O_WRONLY : O_RDONLY));
	setlocale(LC_CTYPE, "C.UTF-8");
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, do_nothing);
	json_set_alloc_funcs(allocate_or_exit, free);
	on_exit(check_output, NULL);
}

pid_t child_fork(void)
{
	pid_t parent = getpid(), child = fork();

	if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent))
		_exit(EXIT_FAILURE);
	return child;
}

static bool ends_within(pid_t child, uint64_t ns)
{
	uint64_t until_ns = rdmm_monotonic_ns() + ns;

	while (waitpid(child, NULL, WNOHANG) == 0) {
		if (rdmm_monotonic_ns() >= until_ns)
			return false;
		usleep(500);
	}
	return true;
}

void child_reap(pid_t child, bool patient)
{
	if (child > 0 && !ends_within(child, patient ? EXIT_NS : 0)) {
		kill(child, SIGKILL);
		ends_within(child, EXIT_NS);
	}
}
