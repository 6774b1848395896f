/* SPDX-License-Identifier: BSD-2-Clause */
/* The device nodes in /dev/infiniband: the C library's calls that libibverbs makes on them. */
#include "softnic.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NODES "/dev/infiniband/"
#define STAND_IN "/dev/null" /* libibverbs checks the device number, and sysfs gives this one's */

enum { MAX_FDS = 4096 };

static struct context contexts[MAX_FDS];
static int last_fd;

struct context *context_of(int fd)
{
	return fd >= 0 && fd < MAX_FDS && contexts[fd].port ? &contexts[fd] : NULL;
}

void contexts_report_ports(void)
{
	for (struct context *context = contexts; context <= contexts + last_fd; context++) {
		if (!context->port || context->async_fd < 0)
			continue;
		bool active = port_is_active(context->port);

		if (active != (context->reported_state == IBV_PORT_ACTIVE))
			event_send(context->async_fd, 1, active ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
		context->reported_state = context->port->state;
	}
}

static int fail(int cause)
{
	errno = cause;
	return -1;
}

/* Returns the name of the node that @path is, or NULL. */
static const char *node_name(const char *path)
{
	return strncmp(path, NODES, strlen(NODES)) == 0 ? path + strlen(NODES) : NULL;
}

static int open_node(const char *name, int flags)
{
	if (!port_has_node(name))
		return fail(ENOENT);
	int fd = openat(AT_FDCWD, STAND_IN, flags);

	if (fd < 0)
		return -1;
	if (fd >= MAX_FDS)
		die("too many open files");
	fabric_attach();
	fabric_lock();
	struct port *port = port_load(name);

	contexts[fd] = (struct context){ fd, -1, port, port->state };
	last_fd = MAX(last_fd, fd);
	fabric_unlock();
	return fd;
}

EXPORT int open(const char *path, int flags, ...)
{
	va_list more;

	va_start(more, flags);
	mode_t mode = flags & (O_CREAT | O_TMPFILE) ? va_arg(more, mode_t) : 0;

	va_end(more);
	return node_name(path) ? open_node(node_name(path), flags) : openat(AT_FDCWD, path, flags, mode);
}

EXPORT int stat(const char *path, struct stat *status)
{
	if (node_name(path) && !port_has_node(node_name(path)))
		return fail(ENOENT);
	return fstatat(AT_FDCWD, node_name(path) ? STAND_IN : path, status, 0);
}

EXPORT int access(const char *path, int mode)
{
	if (node_name(path) && !port_has_node(node_name(path)))
		return fail(ENOENT);
	return faccessat(AT_FDCWD, node_name(path) ? STAND_IN : path, mode, 0);
}

/* What a libibverbs calls that was built for glibc before 2.33, as conda-forge's is. */
// NOLINTBEGIN(bugprone-reserved-identifier)
int __xstat(int version, const char *path, struct stat *status);
EXPORT int __xstat(int version, const char *path, struct stat *status)
{
	(void)version;
	return stat(path, status);
}
// NOLINTEND(bugprone-reserved-identifier)

EXPORT int close(int fd)
{
	struct context *context = context_of(fd);

	if (context) {
		fabric_attach(); /* this may be a child, which owns none of the objects */
		fabric_lock();
		objects_free(context);
		context->port = NULL;
		fabric_unlock();
	}
	events_close(fd);
	return syscall(SYS_close, fd);
}

EXPORT ssize_t write(int fd, const void *from, size_t bytes)
{
	struct context *context = context_of(fd);

	if (!context)
		return syscall(SYS_write, fd, from, bytes);
	fabric_lock();
	int cause = command_run(context, from);

	fabric_unlock();
	return cause ? fail(cause) : (ssize_t)bytes;
}

EXPORT int ioctl(int fd, unsigned long request, ...)
{
	struct context *context = context_of(fd);
	va_list more;

	va_start(more, request);
	void *argument = va_arg(more, void *);

	va_end(more);
	if (!context || request != RDMA_VERBS_IOCTL)
		return syscall(SYS_ioctl, fd, request, argument);
	fabric_lock();
	int cause = ioctl_run(context, argument);

	fabric_unlock();
	return cause ? fail(cause) : 0;
}

EXPORT void *mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset)
{
	struct context *context = context_of(fd);

	if (context)
		return port_driver(context->port)->map(bytes, offset);
	return mmap64(address, bytes, protection, flags, fd, offset);
}

/* Without RDMA netlink, libibverbs lists the devices in SYSFS_PATH. */
EXPORT int socket(int family, int type, int protocol)
{
	if (family == AF_NETLINK && protocol == NETLINK_RDMA)
		return fail(EPROTONOSUPPORT);
	return syscall(SYS_socket, family, type, protocol);
}
