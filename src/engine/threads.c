/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs one piece of work on several threads at once. */
#include "engine/threads.h"

#include <errno.h>
#include <pthread.h>

struct thread_call {
	void *subject;
	int (*work)(void *subject, unsigned index);
	void (*stop)(void *subject, bool at_once);
	unsigned index;
	pthread_t thread;
};

static void *make_call(void *argument)
{
	const struct thread_call *call = argument;

	if (call->work(call->subject, call->index))
		call->stop(call->subject, true);
	return NULL;
}

void threads_run(void *subject, unsigned count, int (*work)(void *subject, unsigned index),
		 void (*stop)(void *subject, bool at_once), struct error *err)
{
	struct thread_call calls[LIST_MAX];
	unsigned started = 1;

	for (; started < count; started++) {
		calls[started] = (struct thread_call){ subject, work, stop, started };
		errno = pthread_create(&calls[started].thread, NULL, make_call, &calls[started]);
		if (errno) {
			error_set(err, "system", "lower --threads", "cannot start a thread: %m");
			stop(subject, true);
			break;
		}
	}
	make_call(&(struct thread_call){ subject, work, stop, 0 });
	while (--started)
		pthread_join(calls[started].thread, NULL);
}
