/* SPDX-License-Identifier: BSD-2-Clause */
/* The file that all processes share, its tables of objects, and access to their owners' memory. */
#include "softnic.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { EXIT_SOFTNIC = 70 };

struct fabric *fabric;
pid_t self;

struct table {
	void *slots;
	size_t slot_bytes;
	uint32_t size, *last;
};

#define TABLE(slots, last)                                                                                   \
	((struct table){ fabric->slots, sizeof *fabric->slots, sizeof fabric->slots / sizeof *fabric->slots, \
			 &fabric->last })

static void say(const char *format, va_list arguments)
{
	char text[256];

	vsnprintf(text, sizeof text, format, arguments);
	dprintf(STDERR_FILENO, "softnic: %s\n", text);
}

void note(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (getenv("SOFTNIC_LOG"))
		say(format, arguments);
	va_end(arguments);
}

void die(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(format, arguments);
	va_end(arguments);
	_exit(EXIT_SOFTNIC);
}

uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

void fabric_lock(void)
{
	if (pthread_mutex_lock(&fabric->lock) == EOWNERDEAD)
		pthread_mutex_consistent(&fabric->lock);
}

void fabric_unlock(void)
{
	pthread_mutex_unlock(&fabric->lock);
}

static struct object *slot(struct table table, uint32_t index)
{
	return (struct object *)((char *)table.slots + index * table.slot_bytes);
}

/* Slot 0 stays free, so that no handle is 0. */
static void *object_new(struct table table, const struct context *context)
{
	for (uint32_t index = 1; index < table.size; index++) {
		struct object *object = slot(table, index);

		if (object->pid)
			continue;
		memset(object, 0, table.slot_bytes);
		object->pid = self;
		object->context_fd = context->fd;
		object->port = context->port - fabric->ports;
		*table.last = MAX(*table.last, index);
		return object;
	}
	return NULL;
}

struct mr *mr_new(const struct context *context)
{
	return object_new(TABLE(mrs, last_mr), context);
}

struct cq *cq_new(const struct context *context)
{
	return object_new(TABLE(cqs, last_cq), context);
}

struct srq *srq_new(const struct context *context)
{
	return object_new(TABLE(srqs, last_srq), context);
}

struct qp *qp_new(const struct context *context)
{
	return object_new(TABLE(qps, last_qp), context);
}

void object_free(struct object *object)
{
	if (object->mapping)
		munmap(object->mapping, object->mapping_bytes);
	object->pid = 0;
}

/* Frees the objects of @context; or with NULL, those of processes that ended or became this one by exec. */
void objects_free(const struct context *context)
{
	const struct table tables[] = { TABLE(qps, last_qp), TABLE(srqs, last_srq), TABLE(cqs, last_cq),
					TABLE(mrs, last_mr) };

	for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
		for (uint32_t index = 1; index <= *tables[i].last; index++) {
			struct object *object = slot(tables[i], index);

			if (context && object->pid == self && object->context_fd == context->fd)
				object_free(object);
			else if (!context && object->pid && (object->pid == self || kill(object->pid, 0)))
				object->pid = 0;
		}
	}
}

static void map_fabric(void)
{
	const char *path = getenv("SOFTNIC") ?: "";
	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	pthread_mutexattr_t shared;

	if (fd < 0 || lockf(fd, F_LOCK, 0) || ftruncate(fd, sizeof *fabric))
		die("cannot open the fabric '%s': %m", path);
	fabric = mmap(NULL, sizeof *fabric, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (fabric == MAP_FAILED)
		die("cannot map the fabric: %m");
	madvise(fabric, sizeof *fabric, MADV_RANDOM); /* it is nearly all holes */
	pthread_mutexattr_init(&shared);
	pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&shared, PTHREAD_MUTEX_ROBUST);
	if (!fabric->ready)
		pthread_mutex_init(&fabric->lock, &shared);
	fabric->ready = true;
	close(fd);
}

void fabric_attach(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, map_fabric);
	fabric_lock();
	if (self != getpid()) {
		self = getpid();
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* peers write to this process's memory */
		objects_free(NULL);
	}
	fabric_unlock();
}

bool dma_read(const struct object *owner, uint64_t address, void *to, size_t bytes)
{
	struct iovec here = { to, bytes }, there = { POINTER(address), bytes };

	return process_vm_readv(owner->pid, &here, 1, &there, 1, 0) == (ssize_t)bytes;
}

bool dma_write(const struct object *owner, uint64_t address, const void *from, size_t bytes)
{
	struct iovec here = { (void *)from, bytes }, there = { POINTER(address), bytes };

	return process_vm_writev(owner->pid, &here, 1, &there, 1, 0) == (ssize_t)bytes;
}

/* Reads a doorbell. That of a process that has ended is 0. */
uint32_t dma_read_word(const struct object *owner, uint64_t address)
{
	uint32_t word = 0, again;

	if (owner->pid == self)
		return __atomic_load_n((uint32_t *)POINTER(address), __ATOMIC_ACQUIRE);
	/* The kernel may copy it byte by byte, while the owner changes it. */
	do
		again = word;
	while (dma_read(owner, address, &word, sizeof word) && word != again);
	return word;
}

/* The byte at @owner_offset hands the CQE to the provider, so it is written last. */
void dma_write_cqe(const struct cq *cq, const void *cqe, size_t owner_offset)
{
	uint64_t address = cq->ring + (uint64_t)(cq->produced % cq->size) * cq->cqe_bytes;
	const uint8_t *bytes = cqe;
	size_t rest = owner_offset + 1;

	dma_write(&cq->object, address, bytes, owner_offset);
	if (rest < cq->cqe_bytes)
		dma_write(&cq->object, address + rest, bytes + rest, cq->cqe_bytes - rest);
	dma_write(&cq->object, address + owner_offset, bytes + owner_offset, 1);
}
