/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion channels and asynchronous events. Each file is one end of a socket pair. */
#include "softnic.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_FDS = 4096 };

static int writers[MAX_FDS]; /* by the reader's end */

int events_open(void)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return -1;
	if (ends[0] >= MAX_FDS)
		die("too many open files");
	writers[ends[0]] = ends[1];
	return ends[0];
}

void events_close(int fd)
{
	if (fd < 0 || fd >= MAX_FDS || !writers[fd])
		return;
	int writer = writers[fd];

	writers[fd] = 0;
	close(writer);
}

static bool put(int fd, const void *event, size_t bytes)
{
	return send(writers[fd], event, bytes, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

void event_send(int fd, uint64_t element, enum ibv_event_type event)
{
	struct ib_uverbs_async_event_desc desc = { .element = element, .event_type = event };

	put(fd, &desc, sizeof desc);
}

/* Any process may raise an event. The owner's thread delivers it. */
void event_raise(struct object *object, enum ibv_event_type event)
{
	object->event = event;
	object->event_due = true;
}

void event_deliver(struct object *object)
{
	if (!object->event_due)
		return;
	event_send(context_of(object->context_fd)->async_fd, object->user_handle, object->event);
	object->event_due = false;
	object->events_sent++;
}

void event_notify(struct cq *cq)
{
	struct ib_uverbs_comp_event_desc desc = { .cq_handle = cq->object.user_handle };

	cq->notifications += put(cq->channel_fd, &desc, sizeof desc);
}

/* Takes back the unread events of an object that is being destroyed, and counts them. Both kinds start with
 * it. */
static uint32_t withdraw(int fd, uint64_t user_handle, size_t event_bytes)
{
	uint64_t event[2];
	uint32_t withdrawn = 0;
	int unread = 0;

	ioctl(fd, FIONREAD, &unread);
	for (; unread > 0 && recv(fd, event, event_bytes, MSG_DONTWAIT) > 0; unread -= event_bytes) {
		if (event[0] == user_handle)
			withdrawn++;
		else
			put(fd, event, event_bytes);
	}
	return withdrawn;
}

/* libibverbs waits in a destroy until so many have been acknowledged. */
uint32_t events_read(const struct object *object)
{
	int fd = context_of(object->context_fd)->async_fd;

	return object->events_sent -
	       withdraw(fd, object->user_handle, sizeof(struct ib_uverbs_async_event_desc));
}

uint32_t notifications_read(const struct cq *cq)
{
	return cq->notifications -
	       withdraw(cq->channel_fd, cq->object.user_handle, sizeof(struct ib_uverbs_comp_event_desc));
}
