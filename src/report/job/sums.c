/* SPDX-License-Identifier: BSD-2-Clause */
/* The figures that a trace has for a QP, and for sums of QPs. */
#include "report/job/sums.h"

static const struct field traffic_fields[] = {
	FIELD(struct traffic, queue_pairs),
	FIELD(struct traffic, operations),
	FIELD(struct traffic, bytes),
	FIELD(struct traffic, received),
	FIELD(struct traffic, received_bytes),
	FIELD(struct traffic, failed),
	FIELD(struct traffic, flushed),
	FIELD(struct traffic, outstanding),
	{ 0 },
};

void traffic_add(struct traffic *sum, const struct traffic *more)
{
	sum->queue_pairs += more->queue_pairs;
	sum->operations += more->operations;
	sum->bytes += more->bytes;
	sum->received += more->received;
	sum->received_bytes += more->received_bytes;
	sum->failed += more->failed;
	sum->flushed += more->flushed;
	sum->outstanding += more->outstanding;
	sum->timed += more->timed;
	sum->timed_ns += more->timed_ns;
	sum->longest_ns = MAX(sum->longest_ns, more->longest_ns);
}

static int larger_first(uint64_t a, uint64_t b)
{
	return (a < b) - (a > b);
}

int traffic_order(const struct traffic *a, const struct traffic *b)
{
	if (!a->failed != !b->failed)
		return a->failed ? -1 : 1;
	return larger_first(a->bytes + a->received_bytes, b->bytes + b->received_bytes)
		       ?: larger_first(a->operations + a->received, b->operations + b->received);
}

json_t *traffic_to_json(json_t *row, const struct traffic *traffic)
{
	if (traffic->timed)
		object_add(row, "{s{sI so so}}", "completion_ns", "count", (json_int_t)traffic->timed, "mean",
			   figure(traffic->timed_ns / (double)traffic->timed), "max",
			   figure(traffic->longest_ns));
	return fields_to_json(row, traffic_fields, traffic);
}

struct traffic traffic_from_json(const json_t *row)
{
	const json_t *times = json_object_get(row, "completion_ns");
	struct traffic traffic = { .timed = (uint64_t)integer_at(times, "count"),
				   .timed_ns = number_at(times, "count") * number_at(times, "mean"),
				   .longest_ns = number_at(times, "max") };

	fields_from_json(&traffic, traffic_fields, row);
	return traffic;
}

void row_add_traffic(json_t *row, const struct traffic *more)
{
	struct traffic sum = traffic_from_json(row);

	traffic_add(&sum, more);
	traffic_to_json(row, &sum);
}

json_t *sum_row_new(const char *kind, json_t *params)
{
	json_t *row = object_add(row_new("trace", params, 0), "{ss ss}", "kind", kind, "step", kind);

	return traffic_to_json(row, &(struct traffic){ 0 });
}

json_t *sum_row(json_t *rows, const char *name, const char *kind)
{
	if (!json_object_get(rows, name))
		json_object_set_new(rows, name, sum_row_new(kind, json_pack("{ss}", kind, name)));
	return json_object_get(rows, name);
}

struct shown show_amount(double bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	struct shown shown;
	size_t unit = 0;

	for (; bytes >= 999.5 && unit + 1 < ARRAY_SIZE(units); unit++)
		bytes /= KIB;
	text_format(shown.text, sizeof shown.text, "%.3g %s", bytes, units[unit]);
	return shown;
}

struct label failure_label(const json_t *failure)
{
	struct label label = label_from("a request");

	if (*text_at(failure, "op"))
		label = label_of("a %s of %s", text_at(failure, "op"),
				 show_bytes((uint64_t)integer_at(failure, "size_bytes")).text);
	if (flag_at(failure, "guessed"))
		label = label_of("a request, probably %s,", label.text);
	label_add(&label, " failed with %s (%.0f)", text_at(failure, "status"), number_at(failure, "code"));
	if (number_at(failure, "vendor_error"))
		label_add(&label, ", vendor error %#llx",
			  (unsigned long long)integer_at(failure, "vendor_error"));
	return label;
}
