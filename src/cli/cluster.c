/* SPDX-License-Identifier: BSD-2-Clause */
/* The command cluster: its options, and the start of the MPI program. */
#include "cli/cluster.h"

#include "cli/execute.h"
#include "fabric/link_fault.h"
#include "host/path.h"
#include "lib/file_pattern.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define AT(field) .offset = offsetof(struct cluster_request, field)

const char *const pattern_names[] = { "pairs", "quick", "incast", "all-to-all", "cover", NULL };

/* clang-format off */
static const struct option_row host_options[] = {
	{ "hosts", OPTION_TEXT, AT(hosts), .value = "LIST",
	  .help = "node[01-64],gpu7, or a file with a host on each line (those of the Slurm allocation)" },
	{ "ssh-command", OPTION_TEXT, AT(ssh_command), .value = "COMMAND", .help = "Another remote shell, with its options" },
	{ "mpi-interface", OPTION_TEXT, AT(mpi_interface), .value = "NAME",
	  .help = "The network interface for MPI (the one by which the hosts are reached)" },
	{ 0 },
};

static const struct option_row pattern_options[] = {
	{ "pattern", OPTION_WORD, AT(pattern), .words = pattern_names, .preset = "pairs", .help = "Which links run together" },
	{ "rounds", OPTION_NUMBER, AT(rounds), .min = 1, .max = 16384, .value = "N", .help = "Rounds of --pattern quick (3)" },
	{ "fan", OPTION_NUMBER, AT(fan), .min = 2, .max = CLUSTER_MAX_FAN, .value = "N",
	  .help = "The most senders to one host at once, in incast and all-to-all (32)" },
	{ "test", OPTION_WORDS, AT(tests), .words = test_names, .preset = "bw,lat", .value = "LIST", .help = "What to measure on each link" },
	{ 0 },
};

static const struct option_row verdict_options[] = {
	{ "threshold", OPTION_NUMBER, AT(threshold), UNIT_PERCENT, PERCENT, 99 * PERCENT, .preset = "20%", .value = "PERCENT",
	  .help = "A link is slow if its bandwidth is this far below that of the best links" },
	{ "latency-threshold", OPTION_NUMBER, AT(latency_threshold), UNIT_PERCENT, PERCENT, 100000 * PERCENT, .preset = "100%", .value = "PERCENT",
	  .help = "Or if its latency is this far above the median" },
	{ "line-share", OPTION_NUMBER, AT(line_share), UNIT_PERCENT, 0, 100 * PERCENT, .preset = "80%", .value = "PERCENT",
	  .help = "The share of the line rate that the best links must reach" },
	{ "paths", OPTION_NUMBER, AT(paths), .min = 1, .max = MOST_PATHS, .preset = "16", .value = "N",
	  .help = "On RoCE, how many flow labels a bad link is tried with" },
	{ "retest-time", OPTION_NUMBER, AT(retest_ns), UNIT_NS, MILLISECOND, 86400 * SECOND, .preset = "5min", .value = "TIME",
	  .help = "The longest to spend on the suspects of one matrix" },
	{ 0 },
};
/* clang-format on */

static bool asks_for(const struct cluster_request *request, enum test test)
{
	for (unsigned i = 0; i < request->tests.count; i++)
		if (request->tests.item[i] == test)
			return true;
	return false;
}

struct settings cluster_settings(const struct cluster_request *request, enum test test)
{
	bool contends = pattern_contends(request->pattern);
	uint64_t alone_ns = (test == TEST_BW ? 200 : 50) * MILLISECOND;
	struct settings s = request->settings;

	s.judged = request->output.expect.count;
	s.device = s.interface = NULL;
	s.peer_gid = s.gid;
	s.peer_cpus = s.cpus;
	if (test == TEST_LAT)
		s.bidir = false;
	/* Links that share a port, and the two directions of --bidir, must keep a common window. */
	s.settles = s.count == UNSET && s.time_ns == UNSET && !contends && !s.bidir;
	if (s.count == UNSET)
		s.time_ns = given_or(s.time_ns, contends ? SECOND : alone_ns);
	/* Links that share a port would finish warming up apart, and so lose their common window. */
	if (contends && s.warmup.count == UNSET && s.warmup.ns == UNSET)
		s.warmup.count = 0;
	if (s.warmup.count == UNSET && s.warmup.ns == UNSET)
		s.warmup.ns = (test == TEST_BW ? 5 : 2) * MILLISECOND;
	if (test == TEST_LAT && asks_for(request, TEST_BW)) {
		s.sizes.count = 0;
		s.depth = s.signal_every = UNSET;
		s.batch = 1;
	}
	return s;
}

static int add_flows(struct cluster_request *request, enum test test, struct error *err)
{
	struct plan plan = { cluster_settings(request, test) };

	if (!asks_for(request, test))
		return 0;
	plan.settings.memory.count = 1; /* a link is on one rail */
	if (plan_sweep(&plan, test, err))
		return -1;
	if (request->flow_count + plan.flow_count > MAX_FLOWS)
		return fail(err, "usage", NULL, "the lists make more than %d rows", MAX_FLOWS);
	memcpy(request->flows + request->flow_count, plan.flows, plan.flow_count * sizeof *plan.flows);
	request->flow_count += plan.flow_count;
	return 0;
}

/* A batch script and an interactive shell have a task's variables too, but no other tasks to speak to. */
static bool is_slurm_shell(void)
{
	if (!getenv("SLURM_JOB_ID") || getenv(LAUNCHED_VARIABLE) || getenv("OMPI_COMM_WORLD_RANK") ||
	    getenv("PALS_RANKID"))
		return false;
	if (strtol(getenv("PMI_SIZE") ?: "", NULL, 10) > 1)
		return false;
	return getenv("SLURM_PTY_PORT") || strtol(getenv("SLURM_STEP_NUM_TASKS") ?: "", NULL, 10) < 2;
}

const char *cluster_rank(void)
{
	return is_slurm_shell() ? NULL : launcher_rank();
}

static int check_start(const struct cluster_request *request, struct error *err)
{
	bool users_launcher = cluster_rank() && !getenv(LAUNCHED_VARIABLE);

	if (users_launcher && (request->hosts || request->mpi_interface))
		return fail(err, "usage", "leave out mpirun or srun",
			    "--hosts and --mpi-interface are for when rdmameter starts the ranks");
	if (request->ssh_command && !request->hosts)
		return fail(err, "usage", NULL, "--ssh-command needs --hosts");
	if (!cluster_rank() && !request->hosts && !getenv("SLURM_JOB_ID"))
		return fail(err, "usage",
			    "give --hosts 'node[01-64]', run it in a Slurm allocation, or try 'mpirun -N 1 "
			    "--hostfile hosts rdmameter cluster'",
			    "cluster does not know which hosts to test");
	return 0;
}

static int check_request(struct cluster_request *request, struct error *err)
{
	unsigned devices = names_in(request->settings.device),
		 interfaces = names_in(request->settings.interface);

	if (request->settings.device && strcasecmp(request->settings.device, "all") == 0)
		request->settings.device = NULL;
	if (request->settings.bidir && !asks_for(request, TEST_BW))
		return fail(err, "usage", NULL, "--bidir needs --test bw");
	if (request->rounds != UNSET && request->pattern != PATTERN_QUICK)
		return fail(err, "usage", NULL, "--rounds needs --pattern quick");
	if (request->fan != UNSET && !pattern_contends(request->pattern))
		return fail(err, "usage", NULL, "--fan needs --pattern incast or all-to-all");
	if (request->files.routes && !request->files.topology)
		return fail(err, "usage", NULL, "--routes needs --topology");
	if (request->pattern == PATTERN_COVER && !request->files.topology && !getenv("SLURM_JOB_ID"))
		return fail(err, "usage", NULL, "--pattern cover needs --topology");
	if (devices > 1 && interfaces > 1 && devices != interfaces)
		return fail(err, "usage", NULL, "--device and --interface name different numbers of rails");
	if (MAX(devices, interfaces) > MAX_RAILS)
		return fail(err, "usage", NULL, "there can be at most %d rails", MAX_RAILS);
	if (device_provider(request->settings.device) &&
	    settings_check_fabric(&request->settings, request->settings.device, err))
		return -1;
	request->rounds = given_or(request->rounds, 3);
	request->fan = given_or(request->fan, 32);
	if (add_flows(request, TEST_BW, err))
		return -1;
	return add_flows(request, TEST_LAT, err);
}

int cluster_parse(const struct command *command, char **argv, struct cluster_request *request,
		  struct error *err)
{
	struct settings *settings = &request->settings;
	struct option_row depth[] = { *option_find(workload_options, "depth"), { 0 } };
	const struct option_group groups[] = {
		{ "The hosts", host_options, request },
		{ "What to measure", pattern_options, request },
		{ NULL, work_options, settings, OPTION_CLUSTER },
		{ NULL, length_options, settings, OPTION_CLUSTER },
		{ NULL, depth, settings },
		{ NULL, bandwidth_options, settings, OPTION_CLUSTER },
		{ "The verdict", verdict_options, request },
		{ NULL, fabric_file_options, &request->files },
		{ NULL, timeout_options, settings },
		{ "The path", rail_options, settings },
		{ NULL, path_options, settings, OPTION_CLUSTER },
		{ "QPs", queue_options, settings },
		{ "CPUs, memory and clock", placement_options, settings, OPTION_CLUSTER },
		{ NULL, clock_options, settings },
		{ "Output", output_options, &request->output },
		{ 0 },
	};

	depth[0].help = "Operations in flight per QP (128, or 2MiB of them if fewer)";
	settings_preset(settings);
	if (command_parse(command, argv, groups, &(struct texts){ 0 }, 0, err))
		return -1;
	return check_request(request, err);
}

static int cluster(const struct command *command, char **argv)
{
	static struct cluster_request request;
	const char *rank = cluster_rank();
	struct error err = { 0 };

	if (cluster_parse(command, argv, &request, &err) || check_start(&request, &err)) {
		/* Rank 0 speaks for all, and a launcher ends it as soon as another has failed. */
		if (rank && strcmp(rank, "0") != 0) {
			sleep(1);
			return EXIT_USAGE;
		}
	} else {
		execute_part("rdmameter-cluster", argv, "no_mpi",
			     "install the package rdmameter-cluster, or build rdmameter with MPI's "
			     "development files",
			     &err);
	}
	return command_finish(&err);
}

const struct command cluster_command = { "cluster", "", "Find the bad link among many hosts", cluster };
