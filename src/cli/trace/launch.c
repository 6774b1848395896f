/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a command with the tracer preloaded, and otherwise as if it had been run directly. */
#include "cli/trace/launch.h"

#include "host/process.h"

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
#include <unistd.h>

#define MONITOR_WAIT_NS (20 * MILLISECOND)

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

static int wait_for(pid_t child, const sigset_t *signals, const struct signal_monitor *monitor)
{
	siginfo_t info;
	int status = 0;

	while (waitpid(child, &status, WNOHANG) == 0) {
		int number = sigwaitinfo(signals, &info);

		if (number < 0 || number == SIGCHLD)
			continue;
		bool has_it = went_to_group(monitor, number) && getpgid(child) == getpgrp();

		if (!has_it && info.si_pid != child)
			kill(child, number);
	}
	return status;
}

int trace_launch(char **words, int shm_fd, struct recording *recording, struct error *err)
{
	struct signal_monitor monitor;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	for (size_t i = 0; i < ARRAY_SIZE(passed_on); i++)
		sigaddset(&signals, passed_on[i]);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	if (set_environment(shm_fd, err) || monitor_start(&monitor, err))
		return -1;
	recording->began_ticks = rdmm_clock_read(&recording->shm->clock);
	pid_t child = start_command(words, &recording->status, err);

	if (child > 0) {
		int status = wait_for(child, &signals, &monitor);

		recording->ended_ticks = rdmm_clock_read(&recording->shm->clock);
		recording->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
		recording->status =
			recording->signal ? EXIT_SIGNALLED + recording->signal : WEXITSTATUS(status);
	}
	child_reap(monitor.pid, false);
	return child > 0 ? 0 : -1;
}
