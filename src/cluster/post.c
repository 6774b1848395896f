/* SPDX-License-Identifier: BSD-2-Clause */
/* JSON messages between ranks. A failed call ends the job through MPI's handler, which says why. */
#include "cluster/post.h"

#include "model/result.h"

#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TAG = 0, START_SECONDS = 300, LEAVE_SECONDS = 10 };

struct letter {
	struct letter *next;
	MPI_Request request;
	char *text;
};

static struct letter *in_flight;
static unsigned patience_seconds;
static const char *volatile last_words;
static volatile sig_atomic_t last_status;

static void give_up(int signal)
{
	(void)signal;
	if (write(STDERR_FILENO, last_words, strlen(last_words)) < 0)
		last_words = "";
	_exit(last_status);
}

/* MPI's calls take no deadline. */
static void bound(unsigned seconds, int status, const char *words)
{
	last_words = words;
	last_status = status;
	signal(SIGALRM, give_up);
	alarm(seconds);
}

void post_open(int *rank, int *ranks, uint64_t timeout_ns)
{
	patience_seconds = 2 * (unsigned)howmany(timeout_ns, SECOND);
	bound(START_SECONDS + patience_seconds, EXIT_FAILURE,
	      "rdmameter: error: MPI did not start; keep it off the fabric, as rdmameter's manual shows\n");
	MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){ 0 });
	alarm(0);
	MPI_Comm_rank(MPI_COMM_WORLD, rank);
	MPI_Comm_size(MPI_COMM_WORLD, ranks);
}

static _Noreturn void run_out_of_memory(void)
{
	fputs("rdmameter: error: out of memory\n", stderr);
	post_exit(EXIT_FAILURE, true);
}

/* The analyzer expects each request to be waited for in the function that starts it. */
// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker)
void post_send(int rank, const char *type, json_t *body)
{
	json_t *message = json_pack("{ss}", "type", type);
	struct letter *letter = malloc(sizeof *letter);

	json_object_update_new(message, body);
	char *text = json_dumps(message, JSON_COMPACT | RESULT_JSON_FLAGS);

	json_decref(message);
	if (!letter || !text)
		run_out_of_memory();
	*letter = (struct letter){ in_flight, MPI_REQUEST_NULL, text };
	in_flight = letter;
	MPI_Issend(text, (int)strlen(text), MPI_CHAR, rank, TAG, MPI_COMM_WORLD, &letter->request);
}

static void free_sent(void)
{
	for (struct letter **at = &in_flight, *letter; (letter = *at);) {
		int sent;

		MPI_Test(&letter->request, &sent, MPI_STATUS_IGNORE);
		if (!sent) {
			at = &letter->next;
			continue;
		}
		*at = letter->next;
		free(letter->text);
		free(letter);
	}
}

json_t *post_receive(int *from)
{
	MPI_Status status;
	int waiting, length;

	MPI_Iprobe(MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &waiting, &status);
	if (!waiting) {
		free_sent();
		/* What that call or those took in shows only to the next. */
		MPI_Iprobe(MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &waiting, &status);
	}
	if (!waiting)
		return NULL;
	MPI_Get_count(&status, MPI_CHAR, &length);
	char *text = malloc(length + 1);

	if (!text)
		run_out_of_memory();
	*from = status.MPI_SOURCE;
	bound(patience_seconds, EXIT_FAILURE,
	      "rdmameter: error: another rank stopped in the middle of a message\n");
	MPI_Recv(text, length, MPI_CHAR, *from, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	alarm(0);
	json_t *message = json_loadb(text, length, 0, NULL);

	free(text);
	return message;
}

static void discard_one(void)
{
	json_decref(post_receive(&(int){ 0 }));
	usleep(1000);
}

/* MPI may end only once every message is received. Ours have been when their synchronous sends are done. */
static void drain(void)
{
	MPI_Request barrier;

	while (in_flight)
		discard_one();
	MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
	for (int passed = 0; !passed; MPI_Test(&barrier, &passed, MPI_STATUS_IGNORE))
		discard_one();
}

void post_exit(int status, bool abort)
{
	fflush(NULL);
	bound(LEAVE_SECONDS + patience_seconds, status, "");
	if (abort)
		MPI_Abort(MPI_COMM_WORLD, status);
	drain();
	MPI_Finalize();
	_exit(status); /* a thread may be stuck in a device */
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)
