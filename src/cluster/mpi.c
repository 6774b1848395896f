/* SPDX-License-Identifier: BSD-2-Clause */
/* JSON messages between ranks. A failed call ends the job through MPI's handler, which says why. */
#include "cluster/mpi.h"

#include "host/process.h"
#include "result/result.h"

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
	int from;
};

static struct letter *in_flight, *arriving; /* the latter in the order in which they were sent */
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

void mpi_open(int *rank, int *ranks, uint64_t timeout_ns)
{
	patience_seconds = 2 * (unsigned)howmany(timeout_ns, SECOND);
	bound(START_SECONDS + patience_seconds, EXIT_FAILURE,
	      "rdmameter: error: MPI did not start; keep it off the fabric, as rdmameter's manual shows\n");
	MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){ 0 });
	alarm(0);
	MPI_Comm_rank(MPI_COMM_WORLD, rank);
	MPI_Comm_size(MPI_COMM_WORLD, ranks);
}

/* The analyzer expects each request to be waited for in the function that starts it. */
// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker)
void mpi_send(int rank, const char *type, json_t *body)
{
	json_t *message = json_pack("{ss}", "type", type);
	struct letter *letter = memory_or_leave(malloc(sizeof *letter));

	json_object_update_new(message, body);
	char *text = json_dumps(message, JSON_COMPACT | RESULT_JSON_FLAGS);

	json_decref(message);
	*letter = (struct letter){ in_flight, MPI_REQUEST_NULL, memory_or_leave(text) };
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

static void start_receive(void)
{
	struct letter **last = &arriving;
	MPI_Status status;
	int waiting, length;

	MPI_Iprobe(MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &waiting, &status);
	if (!waiting) {
		free_sent();
		/* What that call or those took in shows only to the next. */
		MPI_Iprobe(MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &waiting, &status);
	}
	if (!waiting)
		return;
	MPI_Get_count(&status, MPI_CHAR, &length);
	struct letter *letter = memory_or_leave(malloc(sizeof *letter));

	*letter =
		(struct letter){ .text = memory_or_leave(calloc(length + 1, 1)), .from = status.MPI_SOURCE };
	MPI_Irecv(letter->text, length, MPI_CHAR, letter->from, TAG, MPI_COMM_WORLD, &letter->request);
	while (*last)
		last = &(*last)->next;
	*last = letter;
}

static bool is_next_from_its_rank(const struct letter *letter)
{
	const struct letter *first = arriving;

	while (first->from != letter->from)
		first = first->next;
	return first == letter;
}

/* A rank may stop in the middle of a message, and the others must still be heard. */
json_t *mpi_receive(int *from)
{
	start_receive();
	for (struct letter **at = &arriving, *letter; (letter = *at); at = &letter->next) {
		int whole = 0;

		if (is_next_from_its_rank(letter))
			MPI_Test(&letter->request, &whole, MPI_STATUS_IGNORE);
		if (!whole)
			continue;
		json_t *message = json_loads(letter->text, 0, NULL);

		*from = letter->from;
		*at = letter->next;
		free(letter->text);
		free(letter);
		return message;
	}
	return NULL;
}

static void discard_one(void)
{
	json_decref(mpi_receive(&(int){ 0 }));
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
	while (arriving)
		discard_one();
}

void mpi_exit(int status, bool abort)
{
	fflush(NULL);
	bound(LEAVE_SECONDS + patience_seconds, status,
	      "rdmameter: MPI did not end, since a rank is missing\n");
	if (abort) {
		fputs("rdmameter: the test is over; if the launcher still waits for a lost host, interrupt "
		      "it\n",
		      stderr);
		MPI_Abort(MPI_COMM_WORLD, status);
	}
	drain();
	MPI_Finalize();
	_exit(status); /* a thread may be stuck in a device */
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)
