/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The supervisor is the thread that sleeps. It owns deadlines, signals and the driver's control
 * channel, and gives each piece of work to another thread, so that nothing a device or a peer does
 * can keep the program from ending.
 */
#pragma once

#include "config/settings.h"

#include <poll.h>

enum { TASK_FDS = MAX_RAILS + 8 };

/* A piece of work. Only step and work are needed; all but work run on the supervisor's thread. */
struct task {
	const char *step; /* a stable word, for errors and the log */
	void *subject;
	int (*work)(void *subject, struct error *err);
	/* Any count that rises while the work gets on. Without it, the work has one time-out in all. */
	uint64_t (*progress)(void *subject);
	/* Asks the work to end soon in good order, or with @at_once to return now. */
	void (*stop)(void *subject, bool at_once);
	/* Called on every waking. It sets the descriptors, at most TASK_FDS, that should cause the next. */
	int (*poll_events)(void *subject, struct pollfd *fds, struct error *err);
	bool follows;	/* it goes on until the peer speaks, and the peer watches its progress */
	bool cleans_up; /* it runs whatever has happened, and the channel is left alone */
};

/* What a driver wants the supervisor to wake for. */
struct wake {
	struct pollfd fds[2];
	uint64_t at_ns; /* on the monotonic clock; a driver only lowers it */
};

struct supervisor {
	uint64_t timeout_ns;
	/* Does the channel's work without blocking. Returns 1 while a message from the peer waits, 0, or -1.
	 */
	int (*poll_peer)(void *driver, struct wake *wake, struct error *err);
	void *driver;

	const char *step;
	bool graceful; /* set by the driver while a signal should let the run end in good order */
	bool stopping; /* a signal came, or the driver says so: the work is asked to end */
	bool recheck; /* set from a task's poll_events(): poll_peer() is called again before the next sleep */
	int signal;   /* the first that came, or 0 */
	/* A thread would not stop. Nothing that it uses may be freed, and the process must call _exit(). */
	bool abandoned;

	uint64_t signalled_ns;
	int signal_fd, done_fd;
};

/* Blocks SIGINT, SIGTERM and SIGHUP for good, so call it before any other thread exists. */
int supervisor_open(struct supervisor *supervisor, uint64_t timeout_ns, struct error *err);
void supervisor_close(struct supervisor *supervisor);

/* Fails with code "interrupted" if a signal has come. */
int supervisor_interrupted(const struct supervisor *supervisor, struct error *err);

/* Runs @task to its end. An error is given the step's name. */
int supervise(struct supervisor *supervisor, const struct task *task, struct error *err);

/* Sleeps until poll_peer() says that the peer has spoken. It is poll_peer() that bounds this wait. */
int supervisor_wait(struct supervisor *supervisor, const char *step, struct error *err);

/* Sleeps until @fd has @events (1), @until_ns has come (0), or a signal (-1). @fd may be -1. */
int supervisor_poll(struct supervisor *supervisor, int fd, short events, uint64_t until_ns,
		    struct error *err);
