/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages between ranks. A failed call ends the job through MPI's handler, which says why. */
#include "cluster/mpi.h"

#include "cluster/rank_message.h"
#include "host/process.h"

#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TAG = 0, START_SECONDS = 300, LEAVE_SECONDS = 10 };

struct mpi_message {
	struct mpi_message *next;
	MPI_Request request;
	char *data;
	int size, from;
};

static struct mpi_message *arriving; /* in the order in which they were sent */

/* Those that are still in flight. */
static struct {
	int count, room;
	MPI_Request *requests;
	char **buffers;
	int *finished; /* for MPI to write to */
} sends;

static int rank_count;
static bool *sent_to; /* for each rank */
static unsigned slack_seconds;
static const char *volatile timeout_text;
static volatile sig_atomic_t timeout_status;

static void on_alarm(UNUSED int number)
{
	(void)!write(STDERR_FILENO, timeout_text, strlen(timeout_text));
	_exit(timeout_status);
}

/* MPI's calls take no deadline. */
static void set_alarm(unsigned seconds, int status, const char *text)
{
	timeout_text = text;
	timeout_status = status;
	signal(SIGALRM, on_alarm);
	alarm(seconds);
}

enum mpi_family mpi_family(void)
{
	char version[MPI_MAX_LIBRARY_VERSION_STRING] = "";

	MPI_Get_library_version(version, &(int){ 0 });
	if (strstr(version, "Open MPI"))
		return FAMILY_OPEN_MPI;
	return strstr(version, "CRAY") ? FAMILY_CRAY : FAMILY_MPICH;
}

/* A site's own settings are replaced, since they are there to put MPI on the fabric. Cray's has no TCP. */
void mpi_keep_to(const char *interface)
{
	const char *const variables[][2] = {
		{ "OMPI_MCA_pml", "ob1" },
		{ "OMPI_MCA_btl", "tcp,self" },
		{ "OMPI_MCA_btl_tcp_if_include", interface },
		{ "OMPI_MCA_coll", "^hcoll,ucc" },
		{ "OMPI_MCA_osc", "^ucx" },
		{ "UCX_TLS", "tcp,self" },
		{ "UCX_NET_DEVICES", interface },
		{ "UCX_TCP_BRIDGE_ENABLE", "y" },
		{ "FI_PROVIDER", "tcp" },
		{ "I_MPI_OFI_PROVIDER", "tcp" },
		{ "FI_TCP_IFACE", interface },
	};

	if (mpi_family() == FAMILY_CRAY)
		return;
	unsetenv("OMPI_MCA_btl_tcp_if_exclude");
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
		setenv(variables[i][0], variables[i][1], 1);
}

void mpi_open(int *rank, int *ranks, uint64_t timeout_ns)
{
	slack_seconds = 2 * (unsigned)howmany(timeout_ns, SECOND);
	set_alarm(
		START_SECONDS + slack_seconds, EXIT_FAILURE,
		"rdmameter: error: MPI did not start; keep it off the fabric, as rdmameter's manual shows\n");
	MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){ 0 });
	alarm(0);
	MPI_Comm_rank(MPI_COMM_WORLD, rank);
	MPI_Comm_size(MPI_COMM_WORLD, ranks);
	rank_count = *ranks;
	sent_to = new_array(rank_count, bool);
}

/* The analyzer expects each request to be waited for in the function that starts it. */
// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker)
static void start_send(int rank, struct bytes message, bool synchronous)
{
	if (sends.count == sends.room) {
		sends.room = 2 * sends.room + 16;
		sends.requests =
			memory_or_exit(reallocarray(sends.requests, sends.room, sizeof(MPI_Request)));
		sends.buffers =
			memory_or_exit(reallocarray(sends.buffers, sends.room, sizeof *sends.buffers));
		sends.finished = memory_or_exit(reallocarray(sends.finished, sends.room, sizeof(int)));
	}
	MPI_Request *request = &sends.requests[sends.count];

	sends.buffers[sends.count++] = message.data;
	if (synchronous)
		MPI_Issend(message.data, (int)message.used, MPI_BYTE, rank, TAG, MPI_COMM_WORLD, request);
	else
		MPI_Isend(message.data, (int)message.used, MPI_BYTE, rank, TAG, MPI_COMM_WORLD, request);
}

void mpi_send(int rank, const char *type, json_t *body)
{
	start_send(rank, rank_message_encode(type, body), false);
	sent_to[rank] = true;
}

static void unlink_and_free(struct mpi_message **at)
{
	struct mpi_message *entry = *at;

	*at = entry->next;
	free(entry->data);
	free(entry);
}

static void free_sent(void)
{
	int kept = 0;

	MPI_Testsome(sends.count, sends.requests, &(int){ 0 }, sends.finished, MPI_STATUSES_IGNORE);
	for (int i = 0; i < sends.count; i++) {
		if (sends.requests[i] == MPI_REQUEST_NULL) {
			free(sends.buffers[i]);
			continue;
		}
		sends.requests[kept] = sends.requests[i];
		sends.buffers[kept++] = sends.buffers[i];
	}
	sends.count = kept;
}

static void start_receive(void)
{
	struct mpi_message **last = &arriving;
	MPI_Status status;
	int waiting, size;

	MPI_Iprobe(MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &waiting, &status);
	if (!waiting) {
		free_sent();
		/* What that call or those took in shows only to the next. */
		MPI_Iprobe(MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &waiting, &status);
	}
	if (!waiting)
		return;
	MPI_Get_count(&status, MPI_BYTE, &size);
	struct mpi_message *entry = memory_or_exit(malloc(sizeof *entry));

	*entry = (struct mpi_message){ .data = new_array(size, char), size, status.MPI_SOURCE };
	MPI_Irecv(entry->data, size, MPI_BYTE, entry->from, TAG, MPI_COMM_WORLD, &entry->request);
	while (*last)
		last = &(*last)->next;
	*last = entry;
}

static bool is_next_from_its_rank(const struct mpi_message *entry)
{
	const struct mpi_message *first = arriving;

	while (first->from != entry->from)
		first = first->next;
	return first == entry;
}

/* A rank may stop in the middle of a message, and the others must still be heard. */
json_t *mpi_receive(int *from)
{
	start_receive();
	for (struct mpi_message **at = &arriving, *entry; (entry = *at); at = &entry->next) {
		int whole = 0;

		if (is_next_from_its_rank(entry))
			MPI_Test(&entry->request, &whole, MPI_STATUS_IGNORE);
		if (!whole)
			continue;
		json_t *message = rank_message_decode(entry->data, entry->size);

		*from = entry->from;
		unlink_and_free(at);
		return message;
	}
	return NULL;
}

static void discard_one(void)
{
	json_decref(mpi_receive(&(int){ 0 }));
	usleep(1000);
}

/* MPI may end only once every message is received. Ours have been once a last, synchronous one has. */
static void drain(void)
{
	MPI_Request barrier;

	for (int rank = 0; rank < rank_count; rank++)
		if (sent_to[rank])
			start_send(rank, rank_message_encode("last", NULL), true);
	while (sends.count)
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
	set_alarm(LEAVE_SECONDS + slack_seconds, status,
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
