/* SPDX-License-Identifier: BSD-2-Clause */
/* cmtime: reads the flags, and runs the generation that they belong to. */
#include "compat/cmtime/modes.h"
#include "config/rules.h"
#include "host/process.h"
#include "util/text.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { TRIES_PER_STALL = 10 };

static void print_usage(void)
{
	puts("usage: cmtime");
	for_each_option(option, cmtime_options)
		printf("\t[-%s%s%s]\n", option->name, option->value ? " " : "", option->value ?: "");
}

/* Unlike a long option's name, a letter has a case. */
static const struct option_row *find_letter(int letter)
{
	for_each_option(option, cmtime_options)
		if (*option->name == letter)
			return option;
	return NULL;
}

static int check(const struct cmtime_args *a, bool has_mesh_flag, struct error *err)
{
	const struct config_rule rules[] = {
		{ has_mesh_flag && !a->controller,
		  "-L, -B, -P, -n, -q, -m and -S need -C, the controller's address" },
		{ a->controller && a->server, "give -s or -C, not both" },
		{ a->controller && !a->bind == !a->interface, "with -C, give either -b or -B" },
		{ a->sockets && a->peers > 2, "-S is for two processes" },
		{ a->controller && a->count * (a->peers - 1) > MOST_CONNECTIONS,
		  "-c and -P could make more than 262144 connections" },
	};

	return config_rules_check(rules, ARRAY_SIZE(rules), "usage", err);
}

/* Returns 1 if it has answered --help or --version. */
static int parse(int argc, char **argv, struct cmtime_args *arguments, struct error *err)
{
	static const struct option long_options[] = { { "help", 0, NULL, 'h' },
						      { "version", 0, NULL, 'V' },
						      { 0 } };
	bool has_mesh_flag = false;

	options_preset(cmtime_options, arguments);
	for (int letter;
	     (letter = getopt_long(argc, argv, "s:b:c:p:r:t:C:B:LP:n:m:q:ShV", long_options, NULL)) >= 0;) {
		const struct option_row *known = find_letter(letter);

		if (letter == 'V') {
			puts("cmtime (rdmameter) " RDMAMETER_VERSION);
			return 1;
		}
		if (!known) {
			print_usage();
			return letter == 'h' ? 1 : -1;
		}
		if (option_set(known, arguments, optarg, err)) {
			memmove(err->message, err->message + 1,
				strlen(err->message)); /* "--c" is "-c" here */
			return -1;
		}
		has_mesh_flag |= strchr("BLPnmqS", letter) != NULL;
	}
	/* rdma-core's -S wants a value, and ignores it. */
	if (optind + arguments->sockets < argc)
		return fail(err, "usage", "name the server with -s", "'%.80s' is not an option",
			    argv[optind]);
	return check(arguments, has_mesh_flag, err);
}

static int run(const struct cmtime_args *args, struct supervisor *supervisor, struct error *err)
{
	uint64_t stall_ns = MAX(TRIES_PER_STALL * args->timeout_ms * MILLISECOND, 2 * SECOND);

	if (supervisor_open(supervisor, stall_ns + 4 * given_or(args->qp_delay_us, 0) * MICROSECOND, err))
		return -1;
	return args->controller ? cmtime_mesh(args, supervisor, err) : cmtime_pair(args, supervisor, err);
}

int main(int argc, char **argv)
{
	static struct cmtime_args args;
	static struct supervisor supervisor;
	struct error err = { 0 };

	process_begin();
	int rc = parse(argc, argv, &args, &err);

	if (rc > 0)
		return 0;
	rc = rc ?: run(&args, &supervisor, &err);
	/* The pair has told of its failed connections already. */
	if (error_held(&err) && (args.controller || !error_is(&err, "connections_failed")))
		fprintf(stderr, "%s%s%s\n", err.message, *err.remedy ? "; " : "", err.remedy);
	int status = error_is(&err, "interrupted") ? 128 + supervisor.signal : rc != 0;

	if (supervisor.abandoned)
		_exit(status);
	if (supervisor.step)
		supervisor_close(&supervisor);
	return status;
}
