/* SPDX-License-Identifier: BSD-2-Clause */
/* The compatible commands: one executable, which is the command that it is called as. */
#include "compat/perftest/run.h"
#include "host/cpus.h"
#include "host/process.h"
#include "host/spool.h"
#include "report/text.h"

#include <libgen.h>
#include <numa.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* perftest has no status but this for anything that goes wrong, and its callers expect no other. */
enum { EXIT_TROUBLE = 1, EXIT_BY_SIGNAL = 128 };

static int print_error(const struct error *err)
{
	json_auto_t *problem = error_to_json(err);

	if (error_is(err, "usage"))
		json_object_del(problem, "step");
	text_problem(stderr, error_is(err, "interrupted") ? "stopped" : "error", problem);
	return EXIT_TROUBLE;
}

/* rdmameter is one folder up in a build, and else where it was installed. */
static void run_clock_test(int argc, char **argv, struct error *err)
{
	char self[PATH_MAX] = "", path[PATH_MAX], **words = calloc(argc + 2, sizeof *words);

	if (words && readlink("/proc/self/exe", self, sizeof self - 1) > 0) {
		memcpy(words + 1, argv, argc * sizeof *words);
		words[0] = "rdmameter";
		words[1] = "clock";
		snprintf(path, sizeof path, "%s/../rdmameter", dirname(self));
		execv(path, words);
		execv(RDMAMETER_BINDIR "/rdmameter", words);
	}
	error_set(err, "system", NULL, "cannot run rdmameter: %m");
	free(words);
}

/* The engine chooses inside the affinity, so narrowing that is all it takes. */
static int narrow_affinity(const struct options *o, struct error *err)
{
	cpu_set_t chosen = { 0 };

	if (!o->cores.count && o->numa_node == UNSET)
		return 0;
	for (unsigned i = 0; i < o->cores.count; i++)
		CPU_SET(o->cores.item[i], &chosen);
	for (int cpu = 0; !o->cores.count && numa_available() >= 0 && cpu < CPU_SETSIZE; cpu++)
		if (cpu_allowed(cpu) && numa_node_of_cpu(cpu) == (int)o->numa_node)
			CPU_SET(cpu, &chosen);
	if (sched_setaffinity(0, sizeof chosen, &chosen))
		return fail(err, "usage", "check it against 'lscpu'",
			    "%s names no CPU that this process may use",
			    o->cores.count ? "--pin_cores" : "--numa_node");
	return 0;
}

static int run_test(struct perftest_ctx *c, struct error *err)
{
	params_from_options(&c->params, &c->options);
	if (rules_check(&c->options, &c->params, err) || narrow_affinity(&c->options, err))
		return print_error(err);
	stdout = spool_start();
	setlinebuf(stdout);
	if (perftest_output_open(&c->output, &c->options, &c->params, err) == 0)
		perftest_run(c, err);
	perftest_output_close(&c->output, err);
	spool_finish(err);
	int status = error_held(err) ? print_error(err) : EXIT_SUCCESS;

	if (error_is(err, "interrupted"))
		status = EXIT_BY_SIGNAL + c->session->supervisor.signal;
	if (c->session && !session_free(c->session))
		_exit(status);
	validation_free(&c->validation);
	free((void *)c->options.settings.payload);
	return status;
}

int main(int argc, char **argv)
{
	static struct perftest_ctx run;
	const char *name = basename(argv[0]);
	const struct tool *tool = tool_find(name);
	struct error err = { 0 };

	process_begin();
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (strcmp(name, "ib_clock_test") == 0)
		run_clock_test(argc, argv, &err);
	if (!tool)
		error_set(&err, "usage", "call it through a link such as ib_write_bw",
			  "there is no command '%.80s'", name);
	if (!tool || options_parse(&run.options, tool, argc, argv, &err))
		return print_error(&err);
	if (run.options.help)
		options_print_help(tool);
	else if (run.options.version)
		puts("Version: " PERFTEST_VERSION);
	return run.options.help || run.options.version ? EXIT_SUCCESS : run_test(&run, &err);
}
