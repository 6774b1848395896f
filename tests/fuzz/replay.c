/* SPDX-License-Identifier: BSD-2-Clause */
/* Stands in for libFuzzer: gives the target each file that matches a pattern, whole and cut short. */
#include "fuzz.h"

#include <glob.h>
#include <string.h>

enum { LONGEST_BYTES = 65536, CUTS = 16 };

/* On the heap at its own length, so that the sanitizer sees a read past the end. */
static void play(const uint8_t *data, size_t size)
{
	uint8_t *copy = malloc(size ?: 1);

	REQUIRE(copy);
	LLVMFuzzerTestOneInput(memcpy(copy, data, size), size);
	free(copy);
}

int main(int argc, char **argv)
{
	static uint8_t data[LONGEST_BYTES];
	glob_t found;

	REQUIRE(argc == 2 && glob(argv[1], 0, NULL, &found) == 0);
	for (char **path = found.gl_pathv; *path; path++) {
		FILE *file = fopen(*path, "re");

		REQUIRE(file);
		size_t size = fread(data, 1, sizeof data, file);

		fclose(file);
		fprintf(stderr, "%s\n", *path);
		for (size_t cut = 0; cut <= CUTS; cut++)
			play(data, size * cut / CUTS);
	}
	globfree(&found);
	return 0;
}
