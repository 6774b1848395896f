/* SPDX-License-Identifier: BSD-2-Clause */
/* Deadlines, signals and the control channel, on a thread that sleeps. */
#include "engine/supervisor.h"

#include "util/quantity.h"

#include <errno.h>
#include <pthread.h>
#include <rdmameter.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define DRAIN_NS (3 * SECOND) /* after a signal, for what is in flight */
#define QUIT_NS SECOND	      /* for a thread that has been told to return */

enum { CHECKS_PER_TIMEOUT = 4 };
enum { FD_SIGNAL, FD_DONE, FD_DRIVER, FD_TASK = FD_DRIVER + 2, FD_COUNT = FD_TASK + TASK_FDS };

/* On the heap, so that a thread that is abandoned keeps it. */
struct job {
	struct task task;
	pthread_t thread;
	int done_fd, rc;
	struct error error;
	uint64_t progress, progressed_ns;
};

int supervisor_open(struct supervisor *supervisor, uint64_t timeout_ns, struct error *err)
{
	static const int ending[] = { SIGINT, SIGTERM, SIGHUP };
	struct sigaction action;
	sigset_t signals;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(ending); i++)
		/* nohup ignores SIGHUP, and blocking it would bring it back. */
		if (ending[i] != SIGHUP ||
		    (sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler != SIG_IGN))
			sigaddset(&signals, ending[i]);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	*supervisor = (struct supervisor){
		.timeout_ns = timeout_ns,
		.step = "start",
		.signal_fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC),
		.done_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
	};
	if (supervisor->signal_fd < 0 || supervisor->done_fd < 0)
		return fail(err, "system", NULL, "cannot watch for signals: %m");
	return 0;
}

void supervisor_close(struct supervisor *supervisor)
{
	close(supervisor->signal_fd);
	close(supervisor->done_fd);
}

static void sleep_until(struct pollfd *fds, size_t count, uint64_t until_ns)
{
	uint64_t now_ns = rdmm_monotonic_ns(), ns = MIN(until_ns - MIN(until_ns, now_ns), 3600 * SECOND);

	ppoll(fds, count, &(struct timespec){ (time_t)(ns / SECOND), (long)(ns % SECOND) }, NULL);
}

/* Fails on a signal, unless it is the first and the run may drain; then only once its time is up. */
static int take_signals(struct supervisor *s, uint64_t *wake_ns, struct error *err)
{
	struct signalfd_siginfo info;
	bool again = false;

	while (read(s->signal_fd, &info, sizeof info) == sizeof info) {
		/* timeout(1) and some shells send one signal both to the process and to its group. */
		again |= s->signal && rdmm_monotonic_ns() - s->signalled_ns > 100 * MILLISECOND;
		if (!s->signal)
			s->signalled_ns = rdmm_monotonic_ns();
		s->signal = s->signal ?: (int)info.ssi_signo;
		s->stopping = true;
	}
	if (!s->signal)
		return 0;
	*wake_ns = MIN(*wake_ns, s->signalled_ns + DRAIN_NS);
	if (s->graceful && !again && rdmm_monotonic_ns() < s->signalled_ns + DRAIN_NS)
		return 0;
	return supervisor_interrupted(s, err);
}

int supervisor_interrupted(const struct supervisor *supervisor, struct error *err)
{
	if (!supervisor->signal)
		return 0;
	return fail(err, "interrupted", NULL, "interrupted by SIG%s", sigabbrev_np(supervisor->signal));
}

static int check_progress(const struct supervisor *s, struct job *job, uint64_t *wake_ns, struct error *err)
{
	uint64_t progress = job->task.progress ? job->task.progress(job->task.subject) : 0;
	uint64_t now_ns = rdmm_monotonic_ns();

	if (progress != job->progress) {
		job->progress = progress;
		job->progressed_ns = now_ns;
	}
	if (now_ns - job->progressed_ns >= s->timeout_ns)
		return fail(err, "stalled", "if the link is only slow, raise --timeout", "no progress for %s",
			    show_typed(s->timeout_ns, UNIT_NS).text);
	*wake_ns = MIN(*wake_ns,
		       MIN(now_ns + s->timeout_ns / CHECKS_PER_TIMEOUT, job->progressed_ns + s->timeout_ns));
	return 0;
}

static int poll_job(const struct supervisor *s, struct job *job, bool has_message, struct pollfd *fds,
		    uint64_t *wake_ns, struct error *err)
{
	const struct task *task = &job->task;
	bool released = task->follows && has_message;

	if (task->stop && (released || s->stopping))
		task->stop(task->subject, released);
	if (task->follows && !has_message)
		job->progressed_ns = rdmm_monotonic_ns();
	if (check_progress(s, job, wake_ns, err))
		return -1;
	return task->poll_events ? task->poll_events(task->subject, fds, err) : 0;
}

/* poll() refuses more entries than the process may have descriptors, even if they are unused. */
static size_t count_used(const struct pollfd fds[FD_COUNT])
{
	size_t count = FD_COUNT;

	while (count && fds[count - 1].fd < 0)
		count--;
	return count;
}

/* Returns 0 when @job is done or, without one, when the peer has spoken. */
static int watch(struct supervisor *s, struct job *job, struct error *err)
{
	bool alone = job && job->task.cleans_up;

	for (;;) {
		struct wake wake = { { { .fd = -1 }, { .fd = -1 } }, UNSET };
		struct pollfd fds[FD_COUNT];

		for (size_t i = 0; i < FD_COUNT; i++)
			fds[i] = (struct pollfd){ .fd = -1, .events = POLLIN };
		if (!alone && take_signals(s, &wake.at_ns, err))
			return -1;
		int has_message = alone || !s->poll_peer ? 0 : s->poll_peer(s->driver, &wake, err);

		if (has_message < 0 ||
		    (job && poll_job(s, job, has_message, fds + FD_TASK, &wake.at_ns, err)))
			return -1;
		if (has_message && !job)
			return 0;
		fds[FD_SIGNAL].fd = alone ? -1 : s->signal_fd;
		fds[FD_DONE].fd = s->done_fd;
		memcpy(fds + FD_DRIVER, wake.fds, sizeof wake.fds);
		sleep_until(fds, count_used(fds), s->recheck ? 0 : wake.at_ns);
		s->recheck = false;
		if (job && fds[FD_DONE].revents)
			return 0;
	}
}

static void *run_job(void *argument)
{
	struct job *job = argument;

	job->rc = job->task.work(job->task.subject, &job->error);
	eventfd_write(job->done_fd, 1);
	return NULL;
}

static bool cancel_job(struct supervisor *s, struct job *job)
{
	struct pollfd done = { s->done_fd, POLLIN, 0 };
	uint64_t until_ns = rdmm_monotonic_ns() + QUIT_NS;

	if (job->task.stop)
		job->task.stop(job->task.subject, true);
	while (!done.revents && rdmm_monotonic_ns() < until_ns)
		sleep_until(&done, 1, until_ns);
	return done.revents;
}

static int run_task(struct supervisor *s, const struct task *task, struct error *err)
{
	struct job *job = malloc(sizeof *job);

	if (job) {
		*job = (struct job){ .task = *task,
				     .done_fd = s->done_fd,
				     .progressed_ns = rdmm_monotonic_ns() };
		errno = pthread_create(&job->thread, NULL, run_job, job);
	}
	if (!job || errno) {
		free(job);
		/* Cleaning up unwatched is better than not at all. */
		if (task->cleans_up)
			return task->work(task->subject, err);
		return fail(err, "system", NULL, "cannot start a thread: %m");
	}
	int rc = watch(s, job, err);

	s->abandoned = rc && !cancel_job(s, job);
	if (s->abandoned)
		return rc; // NOLINT(clang-analyzer-unix.Malloc)
	pthread_join(job->thread, NULL);
	eventfd_read(s->done_fd, &(eventfd_t){ 0 });
	if (job->rc)
		rc = error_adopt(err, &job->error);
	free(job);
	return rc;
}

int supervise(struct supervisor *s, const struct task *task, struct error *err)
{
	s->step = task->step;
	RDMM_LOG("step", "%s", task->step);
	int rc = s->abandoned ? fail(err, "system", NULL, "cannot start more work") : run_task(s, task, err);

	RDMM_LOG("step", "%s %s", task->step, rc ? "failed" : "done");
	return rc ? error_in_step(err, s->step) : 0;
}

int supervisor_wait(struct supervisor *s, const char *step, struct error *err)
{
	s->step = step;
	return watch(s, NULL, err) ? error_in_step(err, s->step) : 0;
}

int supervisor_poll(struct supervisor *s, int fd, short events, uint64_t until_ns, struct error *err)
{
	struct pollfd fds[] = { { fd, events, 0 }, { s->signal_fd, POLLIN, 0 } };

	while (!take_signals(s, &until_ns, err)) {
		if (fds[0].revents || rdmm_monotonic_ns() >= until_ns)
			return fds[0].revents != 0;
		sleep_until(fds, ARRAY_SIZE(fds), until_ns);
	}
	return error_in_step(err, s->step);
}
