/* SPDX-License-Identifier: BSD-2-Clause */
/* rdmameter: finds the command and runs it. */
#include "cli/main.h"

#include "host/process.h"
#include "util/text.h"

#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

const struct command *const commands[] = {
	&survey_command,   &lat_command,      &bw_command,     &adapters_command,
	&connect_command,  &register_command, &serve_command,  &cluster_command,
	&watch_command,	   &trace_command,    &clock_command,  &doctor_command,
	&topology_command, &locate_command,   &report_command, &compare_command,
};
const size_t command_count = ARRAY_SIZE(commands);

static void print_usage(FILE *out)
{
	fputs("Usage: rdmameter COMMAND [OPTION...]\n\nHow fast an RDMA fabric is, and where the time "
	      "goes.\n\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-9s %-11s %s\n", commands[i]->name, commands[i]->operands,
			commands[i]->summary);
	fputs("\nWith no HOST, the far end is a second process on this machine. With HOST it is\n"
	      "'rdmameter serve' there, or is started there with --ssh.\n"
	      "'rdmameter COMMAND --help' lists a command's options.\n"
	      "'rdmameter --compat-dir' prints the folder of ib_write_bw and the others, to put first on "
	      "PATH.\n",
	      out);
}

/* A build has the folder beside the program. */
static void print_compat_dir(void)
{
	char self[PATH_MAX] = "", beside[PATH_MAX] = "";

	if (readlink("/proc/self/exe", self, sizeof self - 1) > 0)
		snprintf(beside, sizeof beside, "%s/compat/ib_write_bw", dirname(self));
	puts(access(beside, X_OK) == 0 ? dirname(beside) : RDMAMETER_PLUGIN_DIR "/compat");
}

static int dispatch(char **argv)
{
	struct suggestion suggestion = { .word = argv[1] };
	struct error err = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (strcasecmp(argv[1], commands[i]->name) == 0)
			return commands[i]->run(commands[i], argv);
		suggestion_offer(&suggestion, commands[i]->name);
	}
	if (strcasecmp(argv[1], "bandwidth") == 0)
		suggestion.nearest = bw_command.name;
	const char *remedy = suggestion.nearest ? FORMAT("did you mean '%s'?", suggestion.nearest)
						: "see 'rdmameter --help'";

	error_set(&err, "usage", remedy,
		  *argv[1] == '-' ? "the command must come before %.80s" : "there is no command '%.80s'",
		  argv[1]);
	return command_finish(&err);
}

int main(int argc, char **argv)
{
	process_begin();
	if (argc < 2) {
		print_usage(stderr);
		return EXIT_USAGE;
	}
	bool help = text_find((const char *const[]){ "--help", "-h", "help", NULL }, argv[1]) >= 0;

	if (help && argc > 2)
		return dispatch((char *[]){ argv[0], argv[2], "--help", NULL });
	if (help)
		print_usage(stdout);
	else if (text_find((const char *const[]){ "--version", "-V", "version", NULL }, argv[1]) >= 0)
		puts("rdmameter " RDMAMETER_VERSION);
	else if (strcasecmp(argv[1], "--compat-dir") == 0)
		print_compat_dir();
	else
		return dispatch(argv);
	return EXIT_DONE;
}
