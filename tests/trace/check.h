/* SPDX-License-Identifier: BSD-2-Clause */
/* What the programs in this folder share. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition)                                                                                     \
	((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(70)))

enum { THREADS = 16 };

struct mode {
	const char *name;
	void (*run)(long count);
};

/* PROGRAM MODE COUNT */
static inline int run_mode(const struct mode *modes, int argc, char **argv)
{
	CHECK(argc == 3);
	while (modes->name && strcmp(modes->name, argv[1]) != 0)
		modes++;
	CHECK(modes->name);
	modes->run(strtol(argv[2], NULL, 10));
	return 0;
}

static inline void in_threads(int count, void *(*work)(void *), void *argument)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < count; i++)
		CHECK(pthread_create(&threads[i], NULL, work, argument) == 0);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static inline void in_child(void (*run)(long count), long count)
{
	int status;

	fflush(stdout);
	if (fork() == 0) {
		run(count);
		exit(0);
	}
	CHECK(wait(&status) > 0 && status == 0);
}

/* Prints the kibibytes of writable memory. A shared memory opens up only what it has handed out. */
static inline void print_memory(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long long writable = 0;
	char line[512], *end;

	CHECK(maps);
	while (fgets(line, sizeof line, maps)) {
		unsigned long long from = strtoull(line, &end, 16), to = strtoull(end + 1, &end, 16);

		writable += end[2] == 'w' ? (to - from) / 1024 : 0;
	}
	fclose(maps);
	printf("%llu\n", writable);
}
