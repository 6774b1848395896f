/* SPDX-License-Identifier: BSD-2-Clause */
/* A trace's rows by QP, by peer and by adapter. Every QP is in the sums; only the top ones get a row. */
#include "cli/trace/qps.h"

#include "cli/trace/advice.h"
#include "cli/trace/ports.h"
#include "report/job/sums.h"

enum { MOST_ROWS = 256, MOST_WARNINGS = 5 };

struct ranked_qp {
	const struct qp_stats *qp;
	struct qp_stall stall;
	uint32_t index;
	struct traffic traffic; /* a copy, which holds still while it is sorted */
};

/* An endpoint's receives, from any peer, are kept as if they were one more QP's. */
static bool is_connection(const struct qp_stats *qp)
{
	return qp->state != QP_FOLDED && (qp->layer != LAYER_LIBFABRIC || *qp->peer);
}

static struct traffic traffic_of(const struct recording *recording, const struct qp_stats *qp)
{
	return (struct traffic){ .queue_pairs = is_connection(qp),
				 .operations = requests_in(qp->send.posted),
				 .bytes = qp->send.bytes,
				 .received = requests_in(qp->recv.completed),
				 .received_bytes = qp->recv.bytes,
				 .failed = qp->failed - qp->flushed,
				 .flushed = qp->flushed,
				 .outstanding = qp_outstanding(qp),
				 .timed = qp->timed,
				 .timed_ns = (double)qp->timed_ticks * recording->tick_ns,
				 .longest_ns = (double)qp->longest_ticks * recording->tick_ns };
}

/* Failed, then stalled, then busiest. */
static int by_interest(const void *one, const void *other)
{
	const struct ranked_qp *a = one, *b = other;

	int order = !a->traffic.failed == !b->traffic.failed ? stall_order(&a->stall, &b->stall) : 0;

	order = order ?: traffic_order(&a->traffic, &b->traffic);
	return order ?: (a->index > b->index) - (a->index < b->index);
}

static int by_peer(const void *one, const void *other)
{
	return strcmp(((const struct ranked_qp *)one)->qp->peer, ((const struct ranked_qp *)other)->qp->peer);
}

static struct shown failure_status(const struct qp_stats *qp)
{
	struct shown name;

	if (qp->layer == LAYER_LIBFABRIC)
		return errno_name(qp->failure.status);
	TEXT_COPY(name.text, status_name(qp->failure.status));
	return name;
}

static json_t *failure_to_json(const struct recording *recording, const struct qp_stats *qp)
{
	const struct qp_failure *failure = &qp->failure;
	json_t *json =
		json_pack("{ss sI sI so}", "status", failure_status(qp).text, "code",
			  (json_int_t)failure->status, "vendor_error", (json_int_t)failure->vendor_error,
			  "at_seconds", figure(recording_seconds(recording, failure->at_ticks)));

	if (failure->source != REQUEST_UNKNOWN)
		object_add(json, "{ss sI sb}", "op", message_names[failure->kind % MESSAGE_KINDS],
			   "size_bytes", (json_int_t)failure->bytes, "guessed",
			   failure->source == REQUEST_GUESSED);
	return json;
}

static json_t *number_or_null(uint32_t number, bool known)
{
	return known ? json_integer(number) : json_null();
}

static json_t *qp_row(const struct recording *recording, const struct ranked_qp *ranked)
{
	const struct qp_stats *qp = ranked->qp;
	bool is_verbs = qp->layer != LAYER_LIBFABRIC;
	/* QP numbers differ from run to run, and the order in which QPs are made does not. */
	json_t *row = sum_row_new("queue_pair", json_pack("{sI}", "qp", (json_int_t)ranked->index));

	object_add(row, "{so so so so so so ss sI}", "device", text_to_json(qp->device), "port",
		   number_or_null(qp->port, qp->port), "qp_num", number_or_null(qp->qp_num, is_verbs),
		   "address", text_to_json(qp->address), "peer", text_to_json(qp->peer), "peer_qp_num",
		   number_or_null(qp->peer_qp_num, qp->peer_qp_num), "api", is_verbs ? "verbs" : "libfabric",
		   "pid", (json_int_t)qp->pid);
	traffic_to_json(row, &ranked->traffic);
	json_object_del(row, "queue_pairs");
	if (qp->rank >= 0)
		json_object_set_new(row, "rank", json_integer(qp->rank));
	if (qp->layer == LAYER_UNDER_LIBFABRIC)
		json_object_set_new(row, "under_libfabric", json_true());
	if (qp->failure.at_ticks)
		json_object_set_new(row, "failure", failure_to_json(recording, qp));
	if (ranked->stall.seconds)
		object_add(row, "{s{so so sb}}", "stall", "at_seconds", figure(ranked->stall.at), "seconds",
			   figure(ranked->stall.seconds), "polled", stall_was_polled(&ranked->stall));
	return row;
}

static void warn_of_qp(const struct ranked_qp *ranked, const json_t *row, json_t *result)
{
	const struct qp_stats *qp = ranked->qp;

	if (qp->failure.at_ticks)
		result_warn_of(result, "completion_error",
			       qp->layer == LAYER_LIBFABRIC ? NULL : status_remedy(qp->failure.status),
			       "%s: %s", qp_name(qp).text,
			       failure_label(json_object_get(row, "failure")).text);
	else if (ranked->stall.seconds)
		result_warn_of(result, "stalled",
			       stall_was_polled(&ranked->stall)
				       ? "the peer is gone or has no receive posted, or the path is cut"
				       : "the command did not poll then, so the work may have been done",
			       "%s had work outstanding for %s, and completed none", qp_name(qp).text,
			       show_ns(ranked->stall.seconds * 1e9).text);
}

static void add_qp_rows(const struct recording *recording, struct ranked_qp *qps, size_t count,
			json_t *result)
{
	size_t listed = 0;

	qsort(qps, count, sizeof *qps, by_interest);
	for (size_t i = 0; i < count && listed < MOST_ROWS; i++) {
		if (qps[i].qp->state == QP_FOLDED)
			continue;
		json_t *row = qp_row(recording, &qps[i]);

		append_at(result, "results", row);
		if (listed++ < MOST_WARNINGS)
			warn_of_qp(&qps[i], row, result);
	}
}

/* What passed through a provider's QP has been counted on libfabric's endpoint too. */
static bool is_summed(const struct qp_stats *qp)
{
	return qp->layer != LAYER_UNDER_LIBFABRIC;
}

struct ranked_peer {
	struct traffic traffic;
	const char *address;
};

static int by_traffic(const void *one, const void *other)
{
	const struct ranked_peer *a = one, *b = other;

	return traffic_order(&a->traffic, &b->traffic) ?: strcmp(a->address, b->address);
}

static void add_peer_rows(struct ranked_qp *qps, size_t count, json_t *result)
{
	struct ranked_peer *peers = new_array(count, struct ranked_peer);
	size_t peer_count = 0;

	qsort(qps, count, sizeof *qps, by_peer);
	for (size_t i = 0; i < count; i++) {
		const struct qp_stats *qp = qps[i].qp;

		if (!*qp->peer || !is_summed(qp) || qp->state == QP_FOLDED)
			continue;
		if (!peer_count || strcmp(peers[peer_count - 1].address, qp->peer) != 0)
			peers[peer_count++].address = qp->peer;
		traffic_add(&peers[peer_count - 1].traffic, &qps[i].traffic);
	}
	qsort(peers, peer_count, sizeof *peers, by_traffic);
	for (size_t i = 0; i < MIN(peer_count, MOST_ROWS); i++) {
		json_t *row = sum_row_new("peer", json_pack("{so}", "peer", text_to_json(peers[i].address)));

		json_object_set_new(row, "peer", text_to_json(peers[i].address));
		append_at(result, "results", traffic_to_json(row, &peers[i].traffic));
	}
	json_object_set_new(json_object_get(result, "trace"), "peers", json_integer((json_int_t)peer_count));
	free(peers);
}

/* libfabric does not say which port it uses, nor does a QP that was never made ready. */
static json_t *adapter_row(json_t *rows, const struct qp_stats *qp)
{
	struct label name = qp_port_name(qp);
	json_t *row = json_object_get(rows, name.text);

	for (int port = 1; !row && !qp->port && port <= 2; port++)
		row = json_object_get(rows, label_of("%s:%d", qp->device, port).text);
	if (row)
		return row;
	return object_add(sum_row(rows, name.text, "adapter"), "{so so}", "device", text_to_json(qp->device),
			  "port", number_or_null(qp->port, qp->port));
}

static void add_adapter_rows(const struct recording *recording, const struct ranked_qp *qps, size_t count,
			     const json_t *ports, json_t *result)
{
	json_auto_t *rows = json_object();

	ports_add_rises(rows, ports);
	for (size_t i = 0; i < count;) {
		const struct qp_stats *first = qps[i].qp;
		struct traffic sum = { 0 };

		/* Neighbours are mostly of one port, and adding to a row is slow. */
		for (; i < count && qps[i].qp->port == first->port &&
		       strcmp(qps[i].qp->device, first->device) == 0;
		     i++)
			if (is_summed(qps[i].qp))
				traffic_add(&sum, &qps[i].traffic);
		row_add_traffic(adapter_row(rows, first), &sum);
	}
	for_each_member(name, row, rows) {
		append_at(result, "results", json_incref(row));
		ports_warn(recording, row, result);
	}
}

/* All that merging a job needs of every QP, in little room. */
static json_t *list_connections(const struct ranked_qp *qps, size_t count)
{
	json_t *list = json_array();
	json_auto_t *texts = json_object();

	for (size_t i = 0; i < count; i++) {
		const struct qp_stats *qp = qps[i].qp;
		const char *ends[] = { qp->address, qp->peer };
		json_t *shared[2];

		if ((!*qp->address && !*qp->peer) || qp->state == QP_FOLDED)
			continue;
		for (size_t end = 0; end < 2; end++) {
			struct label text = label_from(ends[end]);

			if (!json_object_get(texts, text.text))
				json_object_set_new(texts, text.text, json_string(text.text));
			shared[end] = json_object_get(texts, text.text);
		}
		json_array_append_new(list,
				      json_pack("[OIOIII]", shared[0], (json_int_t)qp->qp_num, shared[1],
						(json_int_t)qp->peer_qp_num,
						(json_int_t)(is_summed(qp) ? qps[i].traffic.operations : 0),
						(json_int_t)(is_summed(qp) ? qps[i].traffic.bytes : 0)));
	}
	return list;
}

void qps_collect(const struct recording *recording, const struct hang_watch *watch, const json_t *ports,
		 json_t *result)
{
	uint32_t most = recording_qp_count(recording), count = 0;
	struct ranked_qp *qps = new_array(most, struct ranked_qp);

	for (uint32_t i = 0; i < most; i++) {
		const struct qp_stats *qp = recording_qp(recording, i);

		if (qp)
			qps[count++] =
				(struct ranked_qp){ qp, hangs_stall(watch, i), i, traffic_of(recording, qp) };
	}
	object_add(json_object_get(result, "trace"), "{sI so}", "queue_pairs",
		   (json_int_t)recording->tables->qps.taken, "connections", list_connections(qps, count));
	add_adapter_rows(recording, qps, count, ports, result);
	add_peer_rows(qps, count, result);
	add_qp_rows(recording, qps, count, result);
	free(qps);
}
