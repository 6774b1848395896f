/* SPDX-License-Identifier: BSD-2-Clause */
/* What srun and mpirun must be told. */
#include "cluster/launch_command.h"

#include "cli/command.h"
#include "cluster/mpi.h"
#include "util/fatal.h"
#include "util/text.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <rdmameter.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

struct words {
	char **list;
	size_t count;
};

static void add_list(struct words *words, const char *const *more)
{
	for (; *more; more++) {
		words->list =
			memory_or_exit(reallocarray(words->list, words->count + 2, sizeof *words->list));
		words->list[words->count++] = memory_or_exit(strdup(*more));
		words->list[words->count] = NULL;
	}
}

#define ADD(words, ...) add_list(words, (const char *[]){ __VA_ARGS__, NULL })

static char **finish(struct words *words, const char *program, char **argv)
{
	ADD(words, program);
	add_list(words, (const char *const *)argv + 1);
	return words->list;
}

/* With --whole a rank may use all of the job's CPUs, and with --overlap those that a shell of the job holds.
 */
char **srun_command(const struct hostlist *hosts, const char *program, char **argv)
{
	const char *count = hosts->count ? FORMAT("%zu", hosts->count) : getenv("SLURM_JOB_NUM_NODES");
	struct words words = { 0 };

	ADD(&words, "srun", "--nodes", count, "--ntasks", count, "--ntasks-per-node=1", "--cpu-bind=none",
	    "--whole", "--overlap", "--export=ALL", "--input=none", "--kill-on-bad-exit");
	if (hosts->count) {
		char *list = hostlist_compress((const char *const *)hosts->names, hosts->count);

		ADD(&words, "--nodelist", list);
		free(list);
	}
	if (!getenv("SLURM_MPI_TYPE") && mpi_family() != FAMILY_CRAY)
		ADD(&words, mpi_family() == FAMILY_OPEN_MPI ? "--mpi=pmix" : "--mpi=pmi2");
	return finish(&words, program, argv);
}

/* The first folder of the PATH that has a launcher decides. Debian's own names tell two MPIs apart. */
static void add_launcher(struct words *words, const char *own_name, const char *usual_name)
{
	const char *const names[] = { own_name, usual_name };
	char path[PATH_MAX];

	for (const char *folder = getenv("PATH") ?: ""; *folder; folder += *folder == ':') {
		int length = (int)strcspn(folder, ":");

		for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
			text_format(path, sizeof path, "%.*s/%s", length, folder, names[i]);
			/* By its full path, Open MPI finds its daemon in the same place on the other hosts.
			 */
			if (*folder == '/' && access(path, X_OK) == 0) {
				ADD(words, path);
				return;
			}
		}
		folder += length;
	}
	ADD(words, usual_name);
}

/* Open MPI passes on only the variables that it is told of. */
static void add_variables(struct words *words)
{
	static const char pattern[] = "@(RDMAMETER_*|FI_*|MLX5_*|RDMAV_*|NCCL_TOPO_FILE|LD_LIBRARY_PATH)";

	for (char **variable = environ; *variable; variable++) {
		const char *name = FORMAT("%.*s", (int)strcspn(*variable, "="), *variable);

		if (fnmatch(pattern, name, FNM_EXTMATCH) == 0)
			ADD(words, "-x", name);
	}
}

static void add_interfaces(struct words *words, const struct mpirun_job *job)
{
	char list[1024] = "";

	text_append(list, sizeof list, ",%s,", job->interface);
	for (size_t i = 0; i < job->host_count && !job->interface_was_named; i++)
		if (!*job->hosts[i].fault && !strstr(list, FORMAT(",%s,", job->hosts[i].port.interface)))
			text_append(list, sizeof list, "%s,", job->hosts[i].port.interface);
	ADD(words, "--mca", "oob_tcp_if_include", text_strip(list, ","));
}

static void add_open_mpi(struct words *words, const struct mpirun_job *job)
{
	add_launcher(words, "mpirun.openmpi", "mpirun");
	ADD(words, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--map-by", "seq");
	ADD(words, "--hostfile", job->host_file, "-n", FORMAT("%zu", job->ranks));
	/* Only this host is known to reach the others, and only by the names that were given. */
	ADD(words, "--mca", "plm_rsh_agent", FORMAT("sh %s", job->ssh_script));
	ADD(words, "--mca", "plm_rsh_no_tree_spawn", "1", "--mca", "orte_keep_fqdn_hostnames", "1");
	/* A lost host is noticed in 40 s, and not after many minutes. */
	ADD(words, "--mca", "oob_tcp_keepalive_time", "20", "--mca", "oob_tcp_keepalive_intvl", "5");
	ADD(words, "--mca", "oob_tcp_keepalive_probes", "4");
	add_interfaces(words, job);
	add_variables(words);
}

static void add_hydra(struct words *words, const struct mpirun_job *job)
{
	add_launcher(words, "mpiexec.hydra", "mpiexec");
	ADD(words, "-launcher", "rsh", "-launcher-exec", job->ssh_script, "-iface", job->interface);
	ADD(words, "-f", job->host_file, "-ppn", "1", "-n", FORMAT("%zu", job->ranks));
}

char **mpirun_command(const struct mpirun_job *job, const char *program, char **argv)
{
	struct words words = { 0 };

	if (mpi_family() == FAMILY_OPEN_MPI)
		add_open_mpi(&words, job);
	else
		add_hydra(&words, job);
	return finish(&words, program, argv);
}

void launch_command_exec(char **command)
{
	struct error err = { 0 };
	sigset_t none;

	setsid();
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	for (char **word = command + 1; *word; word++)
		RDMM_LOG("launch", "%s: %s", command[0], *word);
	execvp(command[0], command);
	error_set(&err, "no_mpi", "put the launcher of rdmameter's MPI on the PATH", "cannot run %s: %m",
		  command[0]);
	_exit(command_finish(&err));
}
