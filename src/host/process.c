/* SPDX-License-Identifier: BSD-2-Clause */
/* Child processes. */
#include "host/process.h"

#include "model/base.h"

#include <rdmameter.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_NS (3 * SECOND)

static bool ends_within(pid_t child, uint64_t ns)
{
	uint64_t until_ns = rdmm_monotonic_ns() + ns;

	while (waitpid(child, NULL, WNOHANG) == 0) {
		if (rdmm_monotonic_ns() >= until_ns)
			return false;
		usleep(500);
	}
	return true;
}

void child_reap(pid_t child, bool patient)
{
	if (child > 0 && !ends_within(child, patient ? EXIT_NS : 0)) {
		kill(child, SIGKILL);
		ends_within(child, EXIT_NS);
	}
}
