/* SPDX-License-Identifier: BSD-2-Clause */
/* A thread that asks for its own affinity is told of 64 CPUs, so that `cluster` plans as on a large host. */
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((visibility("default"))) int sched_getaffinity(pid_t pid, size_t bytes, cpu_set_t *cpus)
{
	CPU_ZERO_S(bytes, cpus);
	if (pid)
		return syscall(SYS_sched_getaffinity, pid, bytes, cpus) < 0 ? -1 : 0;
	for (int cpu = 0; cpu < 64; cpu++)
		CPU_SET_S(cpu, bytes, cpus);
	return 0;
}
