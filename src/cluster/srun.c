/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs srun, and passes signals to the ranks and the status back. */
#include "cluster/srun.h"

#include "cluster/launch_command.h"
#include "engine/supervisor.h"
#include "host/process.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define SRUN_VARIABLE "RDMAMETER_SRUN"
#define STATUS_MARK                                                                                          \
	'\036' /* ASCII's record separator, which no message has. The status follows, in a line. */
#define LEAVE_NS (10 * SECOND)

/* srun kills the tasks for SIGINT or SIGTERM, and passes this one on. */
#define STOP_SIGNAL SIGUSR1

struct srun_output {
	bool in_status;
	int digits, status;
};

/* Copies what has come to standard error, all but the status. Returns false at its end. */
static bool relay(int fd, struct srun_output *output)
{
	char text[4096];
	ssize_t count = read(fd, text, sizeof text);
	size_t kept = 0;

	for (ssize_t i = 0; i < count; i++) {
		if (text[i] == STATUS_MARK)
			*output = (struct srun_output){ .in_status = true, .status = -1 };
		else if (!output->in_status)
			text[kept++] = text[i];
		else if (text[i] == '\n')
			*output = (struct srun_output){ .status = output->digits };
		else
			output->digits = (unsigned char)(10 * output->digits + text[i] - '0');
	}
	fwrite(text, 1, kept, stderr);
	return count > 0;
}

static int watch(pid_t srun, int fd, struct supervisor *supervisor, struct error *err)
{
	struct srun_output output = { .status = -1 };
	struct pollfd fds[] = { { fd, POLLIN, 0 }, { supervisor->signal_fd, POLLIN, 0 } };
	uint64_t until_ns = UNSET;
	struct error signalled = { 0 };

	while (rdmm_monotonic_ns() < until_ns) {
		poll(fds, ARRAY_SIZE(fds), 100);
		if (fds[0].revents && !relay(fd, &output))
			break;
		if (output.status >= 0)
			until_ns = MIN(until_ns, rdmm_monotonic_ns() + LEAVE_NS);
		if (fds[1].revents && supervisor_poll(supervisor, -1, 0, 0, &signalled) < 0) {
			kill(srun, STOP_SIGNAL);
			fds[1].fd = -1;
			until_ns = MIN(until_ns, rdmm_monotonic_ns() + supervisor->timeout_ns);
		}
	}
	if (rdmm_monotonic_ns() >= until_ns)
		kill(srun, SIGTERM);
	if (output.status >= 0)
		return output.status;
	if (error_held(&signalled))
		return error_adopt(err, &signalled);
	return fail(err, "no_mpi",
		    "see what srun has said; if 'srun --mpi=list' lacks its plug-in, set SLURM_MPI_TYPE to "
		    "another",
		    "srun ended before the test did");
}

int srun_run(char **command, uint64_t patience_ns, struct error *err)
{
	struct supervisor supervisor;
	int fds[2];

	setenv(SRUN_VARIABLE, "1", 1);
	if (supervisor_open(&supervisor, patience_ns, err))
		return -1;
	if (pipe2(fds, O_CLOEXEC))
		return fail(err, "system", NULL, "cannot make a pipe: %m");
	pid_t srun = child_fork();

	if (srun == 0) {
		dup2(fds[1], STDERR_FILENO);
		launch_command_exec(command);
	}
	if (srun < 0)
		return fail(err, "system", NULL, "cannot start srun: %m");
	close(fds[1]);
	int status = watch(srun, fds[0], &supervisor, err);

	child_reap(srun, true);
	return status;
}

bool srun_started_us(void)
{
	return getenv(SRUN_VARIABLE);
}

static void interrupt(UNUSED int number)
{
	kill(getpid(), SIGINT);
}

void srun_take_signals(void)
{
	sigaction(STOP_SIGNAL, &(struct sigaction){ .sa_handler = interrupt, .sa_flags = SA_RESTART }, NULL);
}

void srun_return(int status)
{
	fflush(NULL);
	fprintf(stderr, "%c%d\n", STATUS_MARK, status);
}
