/* SPDX-License-Identifier: BSD-2-Clause */
/* chain SECONDS FILE: MPI ranks in a line trade messages with their neighbours. FILE.RANK then holds each
 * one's pid. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BYTES = 2048, ROUNDS_TO_CONNECT = 5 };

static void announce(const char *prefix, int rank)
{
	char path[4096];

	snprintf(path, sizeof path, "%s.%d", prefix, rank);
	FILE *file = fopen(path, "w");

	if (!file || fprintf(file, "%d\n", getpid()) < 0 || fclose(file))
		MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char **argv)
{
	static char out[BYTES], in[BYTES];
	int rank, size;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	int left = rank ? rank - 1 : MPI_PROC_NULL, right = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;

	if (argc != 3)
		MPI_Abort(MPI_COMM_WORLD, 2);
	alarm((unsigned)strtoul(argv[1], NULL, 10));
	for (long round = 0;; round++) {
		MPI_Sendrecv(out, BYTES, MPI_CHAR, right, 0, in, BYTES, MPI_CHAR, left, 0, MPI_COMM_WORLD,
			     MPI_STATUS_IGNORE);
		MPI_Sendrecv(out, BYTES, MPI_CHAR, left, 0, in, BYTES, MPI_CHAR, right, 0, MPI_COMM_WORLD,
			     MPI_STATUS_IGNORE);
		if (round == ROUNDS_TO_CONNECT)
			announce(argv[2], rank);
	}
}
