/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * simulated-ranks HOSTS RAILS CPUS WINDOW_US [OPTION...]: the real rank 0, with imagined other ranks in place
 * of MPI. Their links are all healthy, connect at once and take WINDOW_US. Each message costs a write to a
 * TCP socket or a read from one, as it does under MPI. The last line of standard error is a summary in JSON.
 * OLDER_RANK names one that has an older release.
 */
#include "cluster/coordinator.h"
#include "cluster/mpi.h"
#include "cluster/sweep.h"
#include "host/process.h"
#include "report/text.h"
#include "result/result.h"
#include "util/json.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* What a healthy mlx5 port counts at each end. */
#define COUNTERS                                                                                             \
	"{\"port_xmit_data\":250000000,\"port_rcv_data\":900000,\"port_xmit_packets\":244000,"               \
	"\"port_rcv_packets\":31000,\"unicast_xmit_packets\":244000,\"unicast_rcv_packets\":31000}"
#define SUM "[%d,%s," COUNTERS "],"

struct reply {
	struct reply *next;
	int from;
	uint64_t due_ns;
	size_t size;
	char data[];
};

struct reply_queue {
	struct reply *first, *last;
};

static struct reply_queue readies, dones;
static json_t **turns; /* the latest that each rank was sent */
static const struct cluster_request *asked;
static uint64_t window_ns;
static int wire[2];
static json_int_t turns_sent, turns_sent_ahead, most_ends;

static void open_wire(void)
{
	struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	wire[0] = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 1) ||
	    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){ sizeof address }) ||
	    connect(wire[0], (struct sockaddr *)&address, sizeof address))
		fatal("cannot connect on loopback");
	wire[1] = accept(listener, NULL, NULL);
	setsockopt(wire[0], IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	close(listener);
}

/* It pays for both ends, where rank 0 has only one. */
static void cross_wire(const char *data, size_t size)
{
	static char sink[16 * KIB];
	size_t bytes = MIN(size, sizeof sink);

	if (write(wire[0], data, bytes) < 0 || recv(wire[1], sink, bytes, MSG_WAITALL) < 0)
		fatal("the loopback connection broke");
}

static void reply(struct reply_queue *queue, int from, uint64_t due_ns, const char *data, size_t size)
{
	struct reply *added = memory_or_exit(malloc(sizeof *added + size));

	*added = (struct reply){ NULL, from, due_ns, size };
	memcpy(added->data, data, size);
	*(queue->first ? &queue->last->next : &queue->first) = added;
	queue->last = added;
}

/* Replies are printed and not built as JSON, so that the time is rank 0's and not ours. */
static void run_links(int rank, const json_t *go)
{
	static char done[MAX_LINK_ENDS * sizeof SUM * 2];
	struct reading_record readings[MAX_LINK_ENDS];
	struct records jobs = records_of(turns[rank]);
	bool with_counters = flag_at(go, "counters");
	int length = sprintf(done, "{\"type\":\"done\",\"serial\":%lld%s",
			     (long long)integer_at(turns[rank], "serial"),
			     with_counters ? ",\"counters\":[ " : "");
	size_t count = 0;
	json_int_t ends = 0;

	for (struct link_job job; link_job_take(&job, &jobs); ends++) {
		float cell = asked->flows[job.flow].test == TEST_BW ? 390.123456F : 1500.5F;

		if (job.flags & JOB_DIALS)
			readings[count++] = (struct reading_record){ job.id, cell, 0.02F };
		if (with_counters)
			length +=
				sprintf(done + length, SUM, job.id, job.flags & JOB_DIALS ? "true" : "false");
	}
	if (with_counters)
		done[length - 1] = ']';
	char *end = mempcpy(mempcpy(done + length, "}", sizeof "}"), readings, count * sizeof *readings);

	most_ends = MAX(most_ends, ends);
	reply(&dones, rank, rdmm_monotonic_ns() + (uint64_t)integer_at(go, "in_ns") + window_ns, done,
	      (size_t)(end - done));
}

static void connect_links(int rank, json_t *turn)
{
	const char *ready =
		FORMAT("{\"type\":\"ready\",\"serial\":%lld}", (long long)integer_at(turn, "serial"));

	json_decref(turns[rank]);
	turns[rank] = json_incref(turn);
	turns_sent += rank == 0;
	turns_sent_ahead += rank == 0 && dones.first;
	reply(&readies, rank, 0, ready, strlen(ready));
}

void mpi_send(int rank, const char *type, json_t *body)
{
	json_auto_t *kept = json_incref(body);
	struct bytes message = rank_message_encode(type, body);

	cross_wire(message.data, message.used);
	free(message.data);
	if (strcmp(type, "go") == 0)
		run_links(rank, kept);
	else if (strcmp(type, "turn") == 0)
		connect_links(rank, kept);
}

uint64_t rank_awake_ns(UNUSED struct rank *rank)
{
	return rdmm_monotonic_ns();
}

json_t *rank_poll(UNUSED struct rank *rank, uint64_t until_ns, int *from)
{
	struct reply_queue *queue = readies.first ? &readies : &dones;
	struct reply *next = queue->first;

	while (!next || rdmm_monotonic_ns() < next->due_ns) {
		if (rdmm_monotonic_ns() >= until_ns)
			return NULL;
		usleep(100);
	}
	json_t *message = rank_message_decode(next->data, next->size);

	cross_wire(next->data, next->size);
	*from = next->from;
	queue->first = next->next;
	free(next);
	return message;
}

static void announce(int rank, unsigned rails, unsigned cpus)
{
	int protocol = RANK_PROTOCOL - (rank && rank == strtol(getenv("OLDER_RANK") ?: "", NULL, 10));
	json_auto_t *info = json_pack("{ss si ss ss si s{} s{}}", "type", "host_info", "protocol", protocol,
				      "host", FORMAT("node%d", rank), "machine", FORMAT("%d", rank), "cpus",
				      cpus, "adapters", "facts");

	for (unsigned rail = 0; rail < rails; rail++) {
		const char *name = FORMAT("mlx5_%u:1", rail);

		object_add(json_object_get(info, "adapters"), "{sb}", name, true);
		object_add(json_object_get(info, "facts"), "{s{ss sf}}", name, "link", "InfiniBand", "gbps",
			   400.0);
	}
	char *text = json_dumps(info, JSON_COMPACT);

	reply(&readies, rank, 0, text, strlen(text));
	free(text);
}

struct timed_run {
	struct coordinator coordinator;
	json_int_t turns;
	uint64_t first_ns, last_ns; /* when the first and the last turn of the sweep began */
};

static int measure(void *context, const struct link_turn *turn, struct link_reading *readings,
		   struct error *err)
{
	struct timed_run *run = context;

	if (!turn->retest) {
		run->last_ns = rdmm_monotonic_ns();
		run->first_ns = run->turns++ ? run->first_ns : run->last_ns;
	}
	return coordinator_measure(&run->coordinator, turn, readings, err);
}

static void ignore_progress(UNUSED void *context, UNUSED const json_t *row, UNUSED uint32_t turn,
			    UNUSED uint32_t turn_count)
{
}

int main(int argc, char **argv)
{
	static struct cluster_request request;
	static struct rank rank;
	static struct timed_run run;
	struct error err = { 0 };

	process_begin();
	if (argc < 5 || cluster_parse(&cluster_command, argv + 3, &request, &err) ||
	    output_open(&request.output, &cluster_view, argv, &err))
		return command_finish(&err) ?: EXIT_USAGE;
	asked = &request;
	rank.count = (int)strtol(argv[1], NULL, 10);
	window_ns = strtoull(argv[4], NULL, 10) * MICROSECOND;
	turns = new_array(rank.count, json_t *);
	open_wire();
	for (int other = 0; other < rank.count; other++)
		announce(other, strtoul(argv[2], NULL, 10), strtoul(argv[3], NULL, 10));
	if (coordinator_open(&run.coordinator, &rank, &request, &err) == 0)
		sweep_run(&request, &run.coordinator.layout,
			  &(struct link_runner){ measure, ignore_progress, &run }, &err);
	int status = output_close(&request.output, &err);

	json_dumpf(json_pack("{sI sI sI sI sf}", "turns", run.turns, "sent", turns_sent, "sent_ahead",
			     turns_sent_ahead, "most_ends", most_ends, "seconds_per_turn",
			     (double)(run.last_ns - run.first_ns) / SECOND / (double)MAX(run.turns - 1, 1)),
		   stderr, 0);
	fputc('\n', stderr);
	return status;
}
