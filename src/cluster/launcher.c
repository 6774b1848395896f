/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses between srun and mpirun, and runs the latter. */
#include "cluster/launcher.h"

#include "cluster/handover.h"
#include "cluster/launch_command.h"
#include "cluster/rank.h"
#include "cluster/srun.h"
#include "host/machine.h"
#include "host/process.h"
#include "report/expect.h"
#include "report/text.h"
#include "result/matrix.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEFAULT_SSH "ssh -x -o BatchMode=yes"
#define PATH_VARIABLE "RDMAMETER_LOGIN_PATH"
#define WATCH_NS (20 * MILLISECOND)
#define LEAVE_NS (5 * SECOND) /* for mpirun to end by itself, and again once it is told to */

/* mpirun has so many time-outs to start the ranks, and one more for so many of them. */
enum { START_TIMEOUTS = 12, RANKS_PER_TIMEOUT = 32 };

struct launcher {
	struct cluster_request *request;
	char **argv;
	char program[PATH_MAX];
	struct hostlist names;
	struct mpirun_job job;
	struct management_port port;
	char folder[FORMAT_BYTES], host_file[FORMAT_BYTES], ssh_script[FORMAT_BYTES];

	struct supervisor supervisor;
	struct handover handover;
	int offer_fd;
	pid_t mpirun; /* 0 once it has ended */
};

static int run_srun(struct launcher *l)
{
	const char *count = getenv("SLURM_JOB_NUM_NODES");
	uint64_t patience_ns = RANK_SILENT_TIMEOUTS * l->request->settings.timeout_ns;
	struct error err = { 0 };

	if (!l->names.count && strtol(count ?: "", NULL, 10) < 2) {
		error_set(&err, "usage", "ask Slurm for more, with --nodes",
			  "cluster needs at least two hosts, and this allocation has one");
		return command_finish(&err);
	}
	int status = srun_run(srun_command(&l->names, l->program, l->argv), patience_ns, &err);

	return status < 0 ? command_finish(&err) : status;
}

static const char *ssh_command(const struct launcher *l)
{
	return l->request->ssh_command ?: DEFAULT_SSH;
}

/* Counts the ranks, and finds this host's port on the network by which the others were reached. */
static int plan_job(struct launcher *l, struct error *err)
{
	const struct reached_host *hosts = l->job.hosts;
	size_t reached = 0;

	for (const struct reached_host *host = hosts; host < hosts + l->job.host_count; host++) {
		reached += !*host->fault;
		if (!*host->fault && !host->is_here && !*l->port.interface)
			l->port = management_toward(&host->port.address);
	}
	if (reached < 2)
		return fail(err, "peer_lost", NULL,
			    "cluster needs at least two hosts, and %zu of %zu can be reached", reached,
			    l->job.host_count);
	if (!*l->port.interface)
		return fail(err, "no_path", "run it on one of the hosts",
			    "this host has no route to the addresses of the others, which MPI needs");
	l->job.ranks = reached + 1;
	l->job.interface = l->request->mpi_interface ?: l->port.interface;
	l->job.interface_was_named = l->request->mpi_interface;
	setenv(HEAD_VARIABLE, ip_show(&l->port.address).text, 1);
	return 0;
}

static void print_hosts(FILE *out, const struct launcher *l)
{
	char own[HOST_NAME_MAX + 1] = "";

	gethostname(own, sizeof own - 1);
	fprintf(out, "%s\n", own);
	for (const struct reached_host *host = l->job.hosts; host < l->job.hosts + l->job.host_count; host++)
		if (!*host->fault)
			fprintf(out, "%s\n", host->is_here ? own : host->name);
}

/* mpirun would split the command at each space and colon, whatever its quotes. It also changes the PATH. */
static void print_ssh_script(FILE *out, const struct launcher *l)
{
	fprintf(out, "#!/bin/sh\nPATH=$" PATH_VARIABLE "\nexec %s \"$@\"\n", ssh_command(l));
}

static int write_file(const struct launcher *l, const char *path,
		      void (*print)(FILE *, const struct launcher *), struct error *err)
{
	FILE *out = fopen(path, "we");

	if (out)
		print(out, l);
	if (!out || fclose(out) || chmod(path, S_IRWXU))
		return fail(err, "system", "set TMPDIR", "cannot write %s: %m", path);
	return 0;
}

/* mpirun splits some of its options at spaces and colons, and puts them in each host's command line. */
static bool is_plain_word(const char *text)
{
	return *text && fnmatch("*[!-[:alnum:]_./,+@]*", text, 0) != 0;
}

static int write_files(struct launcher *l, struct error *err)
{
	const char *parent = is_plain_word(getenv("TMPDIR") ?: "") ? getenv("TMPDIR") : "/tmp";

	if (!mkdtemp(text_format(l->folder, FORMAT_BYTES, "%s/rdmameter-XXXXXX", parent)))
		return fail(err, "system", "set TMPDIR", "cannot make a folder in %s: %m", parent);
	l->job.host_file = text_format(l->host_file, FORMAT_BYTES, "%s/hosts", l->folder);
	l->job.ssh_script = text_format(l->ssh_script, FORMAT_BYTES, "%s/login", l->folder);
	if (write_file(l, l->host_file, print_hosts, err))
		return -1;
	return write_file(l, l->ssh_script, print_ssh_script, err);
}

static void remove_files(const struct launcher *l)
{
	if (!l->job.host_file)
		return;
	unlink(l->host_file);
	unlink(l->ssh_script);
	rmdir(l->folder);
}

/* mpirun would take its hosts from a scheduler or an operator, and not from us. */
static void hide_other_host_lists(void)
{
	static const char pattern[] = "@(SLURM_*|PBS_*|LSB_*|PE_HOSTFILE|*_default_hostfile|*HYDRA_HOST_FILE|"
				      "*HYDRA_*_EXTRA_ARGS|*_plm_?sh_args)";

	for (char **variable = environ; *variable;) {
		const char *name = FORMAT("%.*s", (int)strcspn(*variable, "="), *variable);

		if (fnmatch(pattern, name, FNM_EXTMATCH) == 0 && unsetenv(name) == 0)
			variable = environ;
		else
			variable++;
	}
}

/* Runs in the child. Standard output is for rank 0 alone. */
static _Noreturn void exec_mpirun(const struct launcher *l)
{
	dup2(STDERR_FILENO, STDOUT_FILENO);
	hide_other_host_lists();
	machine_raise_file_limit(); /* it keeps pipes or a socket for each host */
	setenv(PATH_VARIABLE, getenv("PATH") ?: "/usr/bin:/bin", 1);
	launch_command_exec(mpirun_command(&l->job, l->program, l->argv));
}

static bool mpirun_runs(struct launcher *l)
{
	if (l->mpirun && waitpid(l->mpirun, NULL, WNOHANG))
		l->mpirun = 0;
	return l->mpirun;
}

/* mpirun waits for ever for a daemon that a firewall keeps from calling back. */
static int await_rank_0(struct launcher *l, struct error *err)
{
	uint64_t patience_ns = (START_TIMEOUTS + l->job.ranks / RANKS_PER_TIMEOUT) * l->supervisor.timeout_ns;
	uint64_t began_ns = rdmm_monotonic_ns();

	while (mpirun_runs(l)) {
		if (rdmm_monotonic_ns() - began_ns > patience_ns)
			return fail(err, "no_mpi",
				    "let the hosts reach this one and each other on any TCP port, give "
				    "--mpi-interface, or raise --timeout",
				    "mpirun has not started the ranks in %s",
				    show_typed(patience_ns, UNIT_NS).text);
		int ready = supervisor_poll(&l->supervisor, l->offer_fd, POLLIN,
					    rdmm_monotonic_ns() + WATCH_NS, err);

		if (ready < 0)
			return -1;
		if (ready && handover_give(&l->handover, l->offer_fd) == 0)
			return 0;
	}
	return fail(err, "no_mpi",
		    "install the same MPI on every host, let them reach each other by TCP, or give "
		    "--mpi-interface",
		    "mpirun could not start the ranks");
}

/* Returns rank 0's status, or -1. It is passed a signal, and has as long as a silent rank to save and end. */
static int await_status(struct launcher *l, struct error *err)
{
	struct pollfd rank = { l->handover.fd, POLLIN, 0 };
	struct error signalled = { 0 };

	if (supervisor_poll(&l->supervisor, rank.fd, POLLIN, UNSET, &signalled) < 0) {
		kill(l->handover.pid, l->supervisor.signal);
		poll(&rank, 1,
		     (int)MIN(RANK_SILENT_TIMEOUTS * l->supervisor.timeout_ns / MILLISECOND, INT_MAX));
	}
	int status = handover_status(&l->handover);

	if (status < 0 && error_held(&signalled))
		return error_adopt(err, &signalled);
	if (status < 0 || (status == EXIT_INTERRUPTED && !error_held(&signalled)))
		return fail(err, "peer_lost", "run it again, and a host that is down will be left out",
			    "the job was ended early; mpirun does that when it loses a rank");
	return status;
}

static void await_mpirun(struct launcher *l)
{
	for (uint64_t until_ns = rdmm_monotonic_ns() + LEAVE_NS;
	     mpirun_runs(l) && rdmm_monotonic_ns() < until_ns;)
		usleep(WATCH_NS / MICROSECOND);
}

static void end_mpirun(struct launcher *l, bool patient)
{
	if (patient)
		await_mpirun(l);
	if (l->mpirun)
		kill(l->mpirun, SIGTERM);
	await_mpirun(l);
	child_reap(l->mpirun, false);
}

/* Until rank 0 has taken over, a failure gets its result here. */
static int finish_without_ranks(struct launcher *l, struct error *err)
{
	struct output *output = &l->request->output;
	struct error unopened = { 0 };

	if (output_open(output, &cluster_view, l->argv, &unopened))
		return command_finish(&unopened);
	reach_name_left_out(l->handover.left_out, output->result);
	if (output->format == &plain_format) /* which prints nothing when there are no rows */
		expect_print(stderr, output->result, true);
	return output_close(output, err);
}

static int start_mpirun(struct launcher *l, struct error *err)
{
	if (plan_job(l, err) || supervisor_open(&l->supervisor, l->request->settings.timeout_ns, err) ||
	    write_files(l, err) || (l->offer_fd = handover_offer(err)) < 0)
		return -1;
	pid_t child = child_fork();

	if (child == 0)
		exec_mpirun(l);
	if (child < 0)
		return fail(err, "system", NULL, "cannot start mpirun: %m");
	l->mpirun = child;
	return await_rank_0(l, err);
}

static int run_mpirun(struct launcher *l)
{
	struct error err = { 0 };

	l->job.hosts = reach_hosts(&l->names, ssh_command(l), l->program, l->request->settings.timeout_ns);
	l->job.host_count = l->names.count;
	l->handover.left_out = reach_left_out(l->job.hosts, l->job.host_count);
	bool started = start_mpirun(l, &err) == 0;

	remove_files(l);
	int status = started ? await_status(l, &err) : -1;

	end_mpirun(l, status >= 0);
	if (!started)
		return finish_without_ranks(l, &err);
	return status < 0 ? command_finish(&err) : status;
}

static int read_hosts(struct launcher *l, struct error *err)
{
	if (hostlist_open(&l->names, l->request->hosts, err))
		return -1;
	if (l->names.count < 2)
		return fail(err, "usage", NULL,
			    "cluster needs at least two hosts, and --hosts names only the host '%s'",
			    l->names.names[0]);
	if (l->names.count > MATRIX_MAX_SIZE)
		return fail(err, "usage", NULL, "cluster takes at most %d hosts", MATRIX_MAX_SIZE);
	return 0;
}

int launcher_run(struct cluster_request *request, char **argv)
{
	static struct launcher launch;
	struct error err = { 0 };

	launch.request = request;
	launch.argv = argv;
	if (!realpath("/proc/self/exe", launch.program))
		error_set(&err, "system", NULL, "cannot find this program's path: %m");
	if (request->mpi_interface && !is_plain_word(request->mpi_interface))
		error_set(&err, "usage", "give a name such as eth0",
			  "--mpi-interface is not the name of an interface");
	if (error_held(&err) || (request->hosts && read_hosts(&launch, &err)))
		return command_finish(&err);
	setenv(LAUNCHED_VARIABLE, "1", 1);
	if (request->hosts && (request->ssh_command || !getenv("SLURM_JOB_ID")))
		return run_mpirun(&launch);
	return run_srun(&launch);
}
