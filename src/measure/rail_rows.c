/* SPDX-License-Identifier: BSD-2-Clause */
/* Works out each rail's figures as a row's are, from both ends' statistics of that rail. */
#include "measure/rail_rows.h"

#include "result/result.h"
#include "result/test_row.h"
#include "util/text.h"

/* Rails that have a port in common, at either end, share its line rate. */
static double line_gbps(const struct node *node, const struct rail *rail)
{
	const struct device *own = &rail->device;
	unsigned near_users = 0, far_users = 0;

	for_each_rail(other, node) {
		near_users += port_is_same(&other->device.port, &own->port);
		far_users += port_is_same(&other->device.peer, &own->peer);
	}
	return MIN(own->port.gbps / MAX(near_users, 1), own->peer.gbps / MAX(far_users, 1));
}

/* An end that gave no statistics for each rail still tells whether it was starved. */
static struct run_stats part_of(const struct run_stats *whole, size_t index)
{
	if (index < whole->rail_count)
		return whole->rails[index];
	return (struct run_stats){ .off_cpu_seconds = whole->off_cpu_seconds,
				   .longest_off_cpu_seconds = whole->longest_off_cpu_seconds };
}

static void add_figures(json_t *entry, const struct outcome *outcome, size_t index, unsigned rails)
{
	static const char *const keys[] = { "operations", "seconds", "gbps",	   "mpps",
					    "directions", "lost",    "latency_ns", "starved" };
	struct run_stats leader = part_of(outcome_leader(outcome), index);
	struct run_stats follower = part_of(outcome_follower(outcome), index);
	struct test_config cfg = outcome->cfg;
	json_auto_t *all = json_object();

	if (!leader.seconds || (cfg.settings->bidir && !outcome_follower(outcome)->rail_count))
		return;
	cfg.queues = MAX(cfg.queues / rails, 1);
	leader.latency.buckets = NULL;
	test_row_fill(all, &cfg, &leader, &follower);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		object_add(entry, "{sO*}", keys[i], json_object_get(all, keys[i]));
	if (leader.usage.never_waited || follower.usage.never_waited)
		json_object_set_new(entry, "cpu_bound", json_true());
}

static json_t *describe_rail(const struct node *node, const struct rail *rail, const struct outcome *outcome)
{
	size_t index = rail - node->rails;
	json_t *entry = json_pack(
		"{so so si so so}", "device", text_to_json(port_name(&rail->device.port).text), "peer_device",
		text_to_json(port_name(&rail->device.peer).text), "rail", rail->number, "numa_node",
		rail->numa_node < 0 ? json_null() : json_integer(rail->numa_node), "gpu",
		text_to_json(rail->gpu_pci));

	add_figures(entry, outcome, index, node->rail_count);
	double most_gbps = line_gbps(node, rail) * (json_object_get(entry, "directions") ? 2 : 1);

	if (most_gbps && number_at(entry, "gbps"))
		json_object_set_new(entry, "line_share", figure(number_at(entry, "gbps") / most_gbps));
	return object_add(entry, "{sO? sO?}", "counters", part_of(&outcome->ours, index).usage.counters,
			  "peer_counters", part_of(&outcome->theirs, index).usage.counters);
}

void row_add_adapters(json_t *row, const struct node *node, const struct outcome *outcome)
{
	if (!node_lists_rails(node))
		return;
	json_t *adapters = json_array();

	for_each_rail(rail, node)
		json_array_append_new(adapters, describe_rail(node, rail, outcome));
	json_object_set_new(row, "adapters", adapters);
}
