/* SPDX-License-Identifier: BSD-2-Clause */
/* Counts the locks that libmlx5 takes, and says how many each time a device is closed. */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define SHOWN __attribute__((visibility("default")))
#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static _Atomic unsigned long locks;

static void count(const void *caller)
{
	Dl_info object;

	if (dladdr(caller, &object) && strstr(object.dli_fname, "libmlx5"))
		locks++;
}

SHOWN int pthread_spin_lock(pthread_spinlock_t *lock)
{
	count(__builtin_return_address(0));
	return NEXT(pthread_spin_lock)(lock);
}

SHOWN int pthread_mutex_lock(pthread_mutex_t *mutex)
{
	count(__builtin_return_address(0));
	return NEXT(pthread_mutex_lock)(mutex);
}

SHOWN int ibv_close_device(struct ibv_context *context)
{
	fprintf(stderr, "locks: %lu\n", atomic_load(&locks));
	return NEXT(ibv_close_device)(context);
}
