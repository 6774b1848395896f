/* SPDX-License-Identifier: BSD-2-Clause */
/* A cluster's schedules, its medians, who takes part, and what sets a faulty end apart. */
#include "unit.h"

#include "cluster/host_diff.h"
#include "cluster/layout.h"
#include "cluster/schedule.h"
#include "fabric/link_stats.h"

enum { MOST_HOSTS = 41 };

struct link_counts {
	unsigned links[MOST_HOSTS][MOST_HOSTS];
	unsigned most_in, most_out, most_in_all; /* at one host in one turn */
};

static struct link_counts count_links(struct link_schedule schedule)
{
	struct link_counts counts = { 0 };
	struct hop *hops = calloc(schedule_width(&schedule), sizeof *hops);

	for (uint32_t turn = 0; turn < schedule_turns(&schedule); turn++) {
		unsigned in[MOST_HOSTS] = { 0 }, out[MOST_HOSTS] = { 0 };
		size_t count = schedule_turn(&schedule, turn, hops);

		for (const struct hop *hop = hops; hop < hops + count; hop++) {
			assert_int_not_equal(hop->from, hop->to);
			counts.links[hop->from][hop->to]++, out[hop->from]++, in[hop->to]++;
		}
		for (uint32_t host = 0; host < schedule.hosts; host++) {
			counts.most_in = MAX(counts.most_in, in[host]);
			counts.most_out = MAX(counts.most_out, out[host]);
			counts.most_in_all = MAX(counts.most_in_all, in[host] + out[host]);
		}
	}
	free(hops);
	return counts;
}

static void assert_each_link_once(const struct link_counts *counts, uint32_t hosts)
{
	for (uint32_t from = 0; from < hosts; from++)
		for (uint32_t to = 0; to < hosts; to++)
			assert_int_equal(counts->links[from][to], from != to);
}

TEST(pairs_meet_once_each_way_in_the_fewest_rounds)
{
	for (uint32_t hosts = 2; hosts <= MOST_HOSTS; hosts++) {
		struct link_schedule schedule = { PATTERN_PAIRS, hosts };
		struct link_counts counts = count_links(schedule);

		assert_int_equal(schedule_turns(&schedule) / 2, hosts % 2 ? hosts : hosts - 1);
		assert_int_equal(counts.most_in_all, 1);
		assert_each_link_once(&counts, hosts);
	}
}

TEST(quick_gives_every_host_several_partners)
{
	for (uint32_t hosts = 4; hosts <= MOST_HOSTS; hosts++) {
		struct link_counts counts = count_links((struct link_schedule){ PATTERN_QUICK, hosts, 3 });

		for (uint32_t host = 0; host < hosts; host++) {
			unsigned partners = 0;

			for (uint32_t other = 0; other < hosts; other++)
				partners += counts.links[host][other] == 1 && counts.links[other][host] == 1;
			assert_in_range(partners, 3 - hosts % 2, 3);
		}
	}
}

TEST(all_to_all_and_incast_keep_within_the_fan)
{
	for (uint32_t hosts = 2; hosts <= MOST_HOSTS; hosts++) {
		for (uint32_t fan = 2; fan <= 64; fan *= 2) {
			struct link_counts all =
				count_links((struct link_schedule){ PATTERN_ALL_TO_ALL, hosts, 0, fan });
			struct link_counts incast =
				count_links((struct link_schedule){ PATTERN_INCAST, hosts, 0, fan });

			assert_each_link_once(&all, hosts);
			assert_in_range(MAX(all.most_in, all.most_out), 1, fan);
			assert_in_range(incast.most_in, 1, fan);
			assert_int_equal(incast.most_out, 1);
			for (uint32_t to = 0; to < hosts; to++) {
				unsigned senders = 0;

				for (uint32_t from = 0; from < hosts; from++)
					senders += incast.links[from][to];
				assert_in_range(senders, hosts <= fan ? hosts - 1 : 1, fan);
			}
		}
	}
}

static int ascending(const void *a, const void *b)
{
	return (int)(*(const float *)a - *(const float *)b);
}

TEST(the_median_is_that_of_a_sort)
{
	uint64_t seed = 7;

	for (int trial = 0; trial < 5000; trial++) {
		size_t count = 1 + next_random(&seed) % 40, range = 1 + next_random(&seed) % 50;
		bool lower_is_better = trial % 2;
		float figures[40];

		for (size_t i = 0; i < count; i++)
			figures[i] = (float)(next_random(&seed) % range);
		float median = median_of(figures, count, lower_is_better);

		qsort(figures, count, sizeof *figures, ascending);
		assert_true(median == figures[(count - lower_is_better) / 2]);
	}
}

/* JSON with ' for ". */
static json_t *parse(const char *text)
{
	char *copy = strdup(text);

	for (char *at = copy; (at = strchr(at, '\''));)
		*at = '"';
	json_t *json = json_loads(copy, 0, NULL);

	free(copy);
	assert_non_null(json);
	return json;
}

TEST(rails_are_the_ports_that_most_hosts_have)
{
	json_t *host_infos =
		parse("[{'host': 'a', 'adapters': {'x10:1': true, 'x2:1': true, 'storage:1': true}},"
		      " {'host': 'a', 'adapters': {'x10:1': true, 'x2:1': true, 'storage:1': true}},"
		      " {'host': 'b', 'adapters': {'x10:1': false, 'x2:1': true}},"
		      " {'host': 'c', 'adapters': {'x10:1': true, 'x2:1': true}},"
		      " {'host': 'd', 'adapters': {'y0:1': true, 'y1:1': true}}]");
	struct cluster_layout layout;

	assert_int_equal(layout_open(&layout, host_infos, &(struct settings){ 0 }, &(struct error){ 0 }), 0);
	assert_int_equal(layout.size, 4);
	assert_int_equal(layout.idle_ranks, 1);
	assert_int_equal(layout.hosts[1].rank, 2);
	assert_int_equal(layout.rail_count, 2);
	assert_string_equal(layout_device(&layout, 0, 0), "x2:1");
	assert_string_equal(layout_device(&layout, 1, 1), "x10:1"); /* which is down, and will be found so */
	assert_string_equal(layout_device(&layout, 3, 1), "y1:1");
	layout_close(&layout);
	json_decref(host_infos);
}

TEST(a_host_is_a_name_on_a_machine)
{
	json_t *host_infos = parse("[{'host': 'a', 'machine': '1'}, {'host': 'a', 'machine': '2'},"
				   " {'host': 'a', 'machine': '2'}, {'host': 'b', 'machine': '2'}]");
	struct cluster_layout layout;

	assert_int_equal(layout_open(&layout, host_infos, &(struct settings){ 0 }, &(struct error){ 0 }), 0);
	assert_int_equal(layout.size, 3);
	assert_int_equal(layout.idle_ranks, 1);
	assert_string_equal(layout.hosts[0].name, "a#0");
	assert_string_equal(layout.hosts[1].name, "a#1");
	assert_string_equal(layout.hosts[2].name, "b");
	assert_true(layout.shares_machine);
	layout_close(&layout);
	json_decref(host_infos);
}

TEST(machines_that_all_have_one_name_are_not_one_host)
{
	json_t *host_infos = parse("[{'host': 'a', 'machine': '1'}, {'host': 'a', 'machine': '2'}]");
	struct cluster_layout layout;

	assert_int_equal(layout_open(&layout, host_infos, &(struct settings){ 0 }, &(struct error){ 0 }), 0);
	assert_int_equal(layout.size, 2);
	assert_false(layout.one_host);
	layout_close(&layout);
	json_decref(host_infos);
}

TEST(hosts_without_an_adapter_do_not_fall_back_among_hosts_that_have_one)
{
	json_t *host_infos =
		parse("[{'host': 'a', 'adapters': {'x:1': true}}, {'host': 'b'}, {'host': 'c'}]");
	struct error err = { 0 };
	struct cluster_layout layout;

	assert_int_equal(layout_open(&layout, host_infos, &(struct settings){ 0 }, &err), -1);
	assert_string_equal(err.message, "b has no RDMA adapter, although a has one");
	layout_close(&layout);
	json_decref(host_infos);
}

TEST(a_faulty_end_is_compared_with_most_of_the_others)
{
	json_t *list = json_array(),
	       *ends = parse(
		       "[{'host': 'a', 'transport': 'verbs', 'line_gbps': 400, 'firmware': '1', 'mtu': 4096},"
		       " {'host': 'b', 'transport': 'verbs', 'line_gbps': 100, 'firmware': '2', 'mtu': 4096, "
		       "'counters': {'symbol_error': 90, 'waits': 9}},"
		       " {'host': 'c', 'transport': 'verbs', 'line_gbps': 400, 'firmware': '3', 'mtu': 4096, "
		       "'counters': {'waits': 5}},"
		       " {'host': 'd', 'transport': 'verbs', 'line_gbps': 400, 'firmware': '4', 'mtu': 1024, "
		       "'counters': {'waits': 5}}]");

	host_diff_list(list, ends, 0, 4, 1);
	assert_int_equal(json_array_size(list), 2);
	assert_string_equal(json_string_value(json_array_get(list, 0)),
			    "b's link rate is 100 Gb/s, and most have 400 Gb/s");
	assert_contains(json_string_value(json_array_get(list, 1)), "symbol_error rose by 90");
	json_decref(list);
	json_decref(ends);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pairs_meet_once_each_way_in_the_fewest_rounds),
		cmocka_unit_test(quick_gives_every_host_several_partners),
		cmocka_unit_test(all_to_all_and_incast_keep_within_the_fan),
		cmocka_unit_test(the_median_is_that_of_a_sort),
		cmocka_unit_test(rails_are_the_ports_that_most_hosts_have),
		cmocka_unit_test(a_host_is_a_name_on_a_machine),
		cmocka_unit_test(machines_that_all_have_one_name_are_not_one_host),
		cmocka_unit_test(hosts_without_an_adapter_do_not_fall_back_among_hosts_that_have_one),
		cmocka_unit_test(a_faulty_end_is_compared_with_most_of_the_others),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
