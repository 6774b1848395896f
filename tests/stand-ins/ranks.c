/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * simulated-ranks HOSTS RAILS CPUS WINDOW_US [OPTION...]: the real rank 0, with imagined other ranks in place
 * of MPI. Their links are all healthy, connect at once and take WINDOW_US. Each message costs a write to a
 * TCP socket or a read from one, as it does under MPI. The last line of standard error is a summary in JSON.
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
#define READING "[%d,%s,0.02,false,{}],"
#define SUM "[%d,%s," COUNTERS "],"

struct reply {
	struct reply *next;
	int from;
	uint64_t due_ns;
	char text[];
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
static void cross_wire(const char *text)
{
	static char sink[16 * KIB];
	size_t bytes = MIN(strlen(text), sizeof sink);

	if (write(wire[0], text, bytes) < 0 || recv(wire[1], sink, bytes, MSG_WAITALL) < 0)
		fatal("the loopback connection broke");
}

static void reply(struct reply_queue *queue, int from, uint64_t due_ns, const char *text)
{
	struct reply *added = memory_or_exit(malloc(sizeof *added + strlen(text) + 1));

	*added = (struct reply){ NULL, from, due_ns };
	memcpy(added->text, text, strlen(text) + 1);
	*(queue->first ? &queue->last->next : &queue->first) = added;
	queue->last = added;
}

/* Only the numbers that are needed, so that the time is rank 0's and not ours. */
static struct link_job peek(const json_t *job)
{
	enum { AT_ID = 0, AT_FLOW = 2, AT_FLAGS = 7 };

	return (struct link_job){ .id = (int)json_integer_value(json_array_get(job, AT_ID)),
				  .flow = (int)json_integer_value(json_array_get(job, AT_FLOW)),
				  .flags = (int)json_integer_value(json_array_get(job, AT_FLAGS)) };
}

static void run_links(int rank, const json_t *go)
{
	static char readings[MAX_LINK_ENDS * sizeof SUM * 2];
	const json_t *jobs = json_object_get(turns[rank], "jobs");
	int length = sprintf(readings, "{\"type\":\"done\",\"serial\":%lld,\"readings\":[ ",
			     (long long)integer_at(turns[rank], "serial"));

	for (size_t i = 0; i < json_array_size(jobs); i++) {
		struct link_job job = peek(json_array_get(jobs, i));

		if (job.flags & JOB_DIALS)
			length += sprintf(readings + length, READING, job.id,
					  asked->flows[job.flow].test == TEST_BW ? "390.123456" : "1500.5");
	}
	length += sprintf(readings + length - 1, "],\"counters\":[ ") - 1;
	for (size_t i = 0; flag_at(go, "counters") && i < json_array_size(jobs); i++) {
		struct link_job job = peek(json_array_get(jobs, i));

		length += sprintf(readings + length, SUM, job.id, job.flags & JOB_DIALS ? "true" : "false");
	}
	memcpy(readings + length - 1, "]}", sizeof "]}");
	most_ends = MAX(most_ends, (json_int_t)json_array_size(jobs));
	reply(&dones, rank, rdmm_monotonic_ns() + (uint64_t)integer_at(go, "in_ns") + window_ns, readings);
}

void mpi_send(int rank, const char *type, json_t *body)
{
	json_auto_t *message = json_pack("{ss}", "type", type);

	json_object_update_new(message, body);
	char *text = json_dumps(message, JSON_COMPACT);

	cross_wire(text);
	free(text);
	if (strcmp(type, "go") == 0)
		run_links(rank, message);
	if (strcmp(type, "turn") != 0)
		return;
	json_decref(turns[rank]);
	turns[rank] = json_incref(message);
	turns_sent += rank == 0;
	turns_sent_ahead += rank == 0 && dones.first;
	reply(&readies, rank, 0,
	      FORMAT("{\"type\":\"ready\",\"serial\":%lld}", (long long)integer_at(message, "serial")));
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
	json_t *message = json_loads(next->text, 0, NULL);

	cross_wire(next->text);
	*from = next->from;
	queue->first = next->next;
	free(next);
	return message;
}

static void announce(int rank, unsigned rails, unsigned cpus)
{
	json_auto_t *info =
		json_pack("{ss ss ss si s{} s{}}", "type", "census", "host", FORMAT("node%d", rank),
			  "machine", FORMAT("%d", rank), "cpus", cpus, "adapters", "facts");

	for (unsigned rail = 0; rail < rails; rail++) {
		const char *name = FORMAT("mlx5_%u:1", rail);

		object_add(json_object_get(info, "adapters"), "{sb}", name, true);
		object_add(json_object_get(info, "facts"), "{s{ss sf}}", name, "link", "InfiniBand", "gbps",
			   400.0);
	}
	char *text = json_dumps(info, JSON_COMPACT);

	reply(&readies, rank, 0, text);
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
