/* SPDX-License-Identifier: BSD-2-Clause */
/* Preloaded so that each CPU's clock is a second ahead of the one before. */
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

__attribute__((visibility("default"))) int clock_gettime(clockid_t id, struct timespec *time)
{
	long status = syscall(SYS_clock_gettime, id, time);
	cpu_set_t allowed;

	/* Only for a thread that cannot move, so that the time of any one thread stays steady. */
	if (sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) == 1)
		time->tv_sec += sched_getcpu();
	return (int)status;
}
