/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a command with the tracer preloaded, and otherwise as if it had been run directly. */
#include "cli/trace/launch.h"

#include "host/process.h"
#include "host/sysfs.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MONITOR_WAIT_NS (20 * MILLISECOND)
#define LAST_EXIT_NS (200 * MILLISECOND) /* for helpers that end when the command does */

static const int passed_on[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM };

/* As they were before main() changed anything. */
static struct {
	struct sigaction pipe, child;
	sigset_t mask;
} inherited;

__attribute__((constructor)) static void save_inherited(void)
{
	sigaction(SIGPIPE, NULL, &inherited.pipe);
	sigaction(SIGCHLD, NULL, &inherited.child);
	sigprocmask(SIG_BLOCK, NULL, &inherited.mask);
}

static void descriptor_path(char path[PATH_MAX], int fd)
{
	snprintf(path, PATH_MAX, "/proc/%d/fd/%d", getpid(), fd);
}

/* The loader finds it as it finds the libfabric plug-in. */
static int find_library(char path[PATH_MAX], struct error *err)
{
	void *library = dlopen("rdmameter-trace.so", RTLD_LAZY | RTLD_LOCAL);
	struct link_map *map;

	if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map))
		return fail(err, "no_tracer", "reinstall rdmameter", "cannot load the tracer: %s", dlerror());
	if (!realpath(map->l_name, path))
		return fail(err, "no_tracer", "reinstall rdmameter", "cannot find %.500s: %m", map->l_name);
	/* LD_PRELOAD has no way to quote these. */
	if (strpbrk(path, " :$"))
		descriptor_path(path, open(path, O_RDONLY | O_CLOEXEC));
	return 0;
}

static int put_first(const char *variable, const char *item)
{
	const char *old = getenv(variable) ?: "";
	char *list;

	if (asprintf(&list, "%s%s%s", item, *old ? ":" : "", old) < 0)
		return -1;
	int rc = setenv(variable, list, 1);

	free(list);
	return rc;
}

static int set_environment(int shm_fd, struct error *err)
{
	char library[PATH_MAX], shm[PATH_MAX];

	if (find_library(library, err))
		return -1;
	descriptor_path(shm, shm_fd);
	/* A program with the address sanitizer would refuse to start behind a preloaded library. */
	if (put_first("LD_PRELOAD", library) || put_first("ASAN_OPTIONS", "verify_asan_link_order=0") ||
	    setenv(STATS_SHM_VARIABLE, shm, 1))
		return fail_memory(err);
	return 0;
}

/*
 * A signal that was sent to us alone must be passed on, and one that went to our whole group must
 * not, or the command would get it twice. Nothing in a signal tells which, so a second process sits
 * in the group and is asked whether it got that signal too.
 */
struct signal_monitor {
	pid_t pid;
	int fd;
};

static void monitor_run(int fd)
{
	sigset_t asked;
	int number;

	prctl(PR_SET_NAME, "trace-witness");
	while (read(fd, &number, sizeof number) == sizeof number) {
		sigemptyset(&asked);
		sigaddset(&asked, number);
		bool seen = sigtimedwait(&asked, NULL, &(struct timespec){ 0, MONITOR_WAIT_NS }) == number;

		(void)!write(fd, &seen, sizeof seen);
	}
	_exit(0);
}

static int monitor_start(struct signal_monitor *monitor, struct error *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) || (monitor->pid = child_fork()) < 0)
		return fail(err, "system", NULL, "cannot start a process: %m");
	if (!monitor->pid)
		monitor_run(ends[1]);
	close(ends[1]);
	monitor->fd = ends[0];
	return 0;
}

static bool went_to_group(const struct signal_monitor *monitor, int number)
{
	bool seen = false;

	return write(monitor->fd, &number, sizeof number) > 0 && read(monitor->fd, &seen, sizeof seen) > 0 &&
	       seen;
}

/* Returns its pid. If it cannot be run, the child sends the cause through a pipe that exec would close. */
static pid_t start_command(char **words, int *status, struct error *err)
{
	int ends[2], cause;
	pid_t child;

	if (pipe2(ends, O_CLOEXEC) || (child = child_fork()) < 0)
		return fail(err, "system", NULL, "cannot start a process: %m");
	if (!child) {
		sigaction(SIGPIPE, &inherited.pipe, NULL);
		sigaction(SIGCHLD, &inherited.child, NULL);
		sigprocmask(SIG_SETMASK, &inherited.mask, NULL);
		execvp(words[0], words);
		(void)!write(ends[1], &errno, sizeof errno);
		_exit(EXIT_CANNOT_RUN);
	}
	close(ends[1]);
	bool failed = read(ends[0], &cause, sizeof cause) == sizeof cause;

	close(ends[0]);
	if (!failed)
		return child;
	child_reap(child, true);
	*status = cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	return fail(err, "cannot_run", NULL, "cannot run '%.500s': %s", words[0], strerror(cause));
}

struct command_wait {
	const struct trace_launch *launch;
	sigset_t signals;
	struct signal_monitor monitor;
	pid_t child; /* 0 once it has ended */
	int status;
	uint64_t next_look_ns;
};

/* Orphans become ours, and must be reaped too. Returns whether any child is left. */
static bool reap(struct command_wait *waiter)
{
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		if (pid == waiter->child) {
			waiter->child = 0;
			waiter->status = status;
		}
		if (pid == waiter->monitor.pid)
			waiter->monitor.pid = 0;
	}
	return pid == 0;
}

/* Sleeps for at most a period. Returns a signal that is meant for the command, or 0. */
static int next_signal(struct command_wait *waiter, uint64_t most_ns, siginfo_t *info)
{
	const struct trace_launch *launch = waiter->launch;
	uint64_t now = rdmm_monotonic_ns();
	uint64_t wait_ns = MIN(most_ns, waiter->next_look_ns - MIN(now, waiter->next_look_ns));
	int number = sigtimedwait(&waiter->signals, info,
				  &(struct timespec){ (time_t)(wait_ns / SECOND), (long)(wait_ns % SECOND) });
	bool ours = number == REPORT_SIGNAL || number == SIGCONT;

	/* After we have been stopped the call is interrupted, and the next one finds SIGCONT. */
	if (number < 0 && errno == EINTR)
		return 0;
	if (ours || rdmm_monotonic_ns() >= waiter->next_look_ns) {
		launch->look(launch->context, ours ? number : 0);
		waiter->next_look_ns = rdmm_monotonic_ns() + launch->period_ns;
	}
	return number < 0 || number == REPORT_SIGNAL || number == SIGCHLD ? 0 : number;
}

static void wait_for_command(struct command_wait *waiter)
{
	siginfo_t info;

	while (reap(waiter) && waiter->child) {
		int number = next_signal(waiter, UNSET, &info);

		if (!number)
			continue;
		bool has_it = went_to_group(&waiter->monitor, number) && getpgid(waiter->child) == getpgrp();

		if (!has_it && info.si_pid != waiter->child)
			kill(waiter->child, number);
	}
}

/* Returns as recording.outlives. A signal other than SIGCONT ends the wait. */
static pid_t wait_for_descendants(struct command_wait *waiter)
{
	uint64_t until = waiter->launch->wait_all ? UNSET : rdmm_monotonic_ns() + LAST_EXIT_NS;
	siginfo_t info;

	while (reap(waiter)) {
		uint64_t now = rdmm_monotonic_ns();
		int number = now < until ? next_signal(waiter, until - now, &info) : 0;

		if (now >= until || (number && number != SIGCONT))
			return (pid_t)file_number(FORMAT("/proc/self/task/%d/children", getpid()), -1);
	}
	return 0;
}

static uint64_t unix_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

int trace_launch(const struct trace_launch *launch, struct recording *recording, struct error *err)
{
	struct command_wait waiter = { launch, .next_look_ns = rdmm_monotonic_ns() + launch->period_ns };

	sigemptyset(&waiter.signals);
	sigaddset(&waiter.signals, SIGCHLD);
	sigaddset(&waiter.signals, SIGCONT);
	sigaddset(&waiter.signals, REPORT_SIGNAL);
	for (size_t i = 0; i < ARRAY_SIZE(passed_on); i++)
		sigaddset(&waiter.signals, passed_on[i]);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &waiter.signals, NULL);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	if (set_environment(launch->shm_fd, err) || monitor_start(&waiter.monitor, err))
		return -1;
	recording->began_unix_us = unix_us();
	recording->began_ticks = rdmm_clock_read(&recording->shm->clock);
	waiter.child = start_command(launch->words, &recording->status, err);
	recording->running = waiter.child > 0;
	if (recording->running)
		wait_for_command(&waiter);
	recording_advance(recording);
	child_reap(waiter.monitor.pid, false);
	if (!recording->running)
		return -1;
	recording->running = launch->wait_all;
	recording->signal = WIFSIGNALED(waiter.status) ? WTERMSIG(waiter.status) : 0;
	recording->status =
		recording->signal ? EXIT_SIGNALLED + recording->signal : WEXITSTATUS(waiter.status);
	recording->outlives = wait_for_descendants(&waiter);
	recording_advance(recording);
	recording->running = false;
	return 0;
}
