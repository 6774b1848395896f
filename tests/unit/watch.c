/* SPDX-License-Identifier: BSD-2-Clause */
/* The agents' plans, simulated for whole clusters, and the counting of probes. */
#include "fabric/route.h"
#include "unit.h"
#include "util/text.h"
#include "watch/plan.h"
#include "watch/probes.h"

static bool plan_has(const struct peer_plan *plan, size_t host, unsigned rail)
{
	for (unsigned i = 0; i < plan->count; i++)
		if (plan->peers[i].host == host)
			return plan->peers[i].rails >> rail & 1;
	return false;
}

static void check_cluster(size_t hosts, unsigned peers)
{
	unsigned(*probed_by)[8] = calloc(hosts, sizeof *probed_by);
	struct peer_plan plan;

	for (size_t self = 0; self < hosts; self++) {
		plan_spread(&plan, hosts, self, peers);
		assert_int_equal(plan.count, MIN(peers, hosts - 1));
		assert_false(plan_has(&plan, self, 0));
		for (unsigned i = 0; i < plan.count; i++)
			for (unsigned rail = 0; rail < 8; rail++)
				probed_by[plan.peers[i].host][rail] += plan.peers[i].rails >> rail & 1;
	}
	for (size_t host = 0; host < hosts; host++)
		for (unsigned rail = 0; rail < 8; rail++)
			assert_int_equal(probed_by[host][rail], MIN(peers, hosts - 1));
	free(probed_by);
}

TEST(every_rail_of_every_host_is_probed_by_as_many_as_it_probes)
{
	for (size_t hosts = 1; hosts <= 130; hosts++)
		for (unsigned peers = 4; peers <= 64; peers *= 2)
			check_cluster(hosts, peers);
	check_cluster(10000, 4);
	check_cluster(10000, 8);
}

TEST(the_order_and_case_of_the_list_do_not_matter)
{
	struct hostlist one, other;
	struct error err = { 0 };

	assert_int_equal(hostlist_expand(&one, "node[1-12],gpu7", &err), 0);
	assert_int_equal(hostlist_expand(&other, "GPU7,Node[10-12],node[1-9]", &err), 0);
	plan_sort_hosts(&one);
	plan_sort_hosts(&other);
	for (size_t i = 0; i < one.count; i++)
		assert_int_equal(plan_find_host(&other, one.names[i]), i);
	assert_int_equal(plan_find_host(&one, "node10"), 10);
	assert_int_equal(plan_find_host(&one, "node13"), -1);
	hostlist_close(&one);
	hostlist_close(&other);
}

enum { HOSTS = 64, RAILS = 2, PER_LEAF = 16, LEAVES = HOSTS / PER_LEAF * RAILS, SPINES = 16 };

static const char *const devices[RAILS] = { "mlx5_0", "mlx5_1" };

/* The hosts are cabled in no useful order. */
static uint32_t place_of(uint32_t adapter)
{
	uint64_t keys[HOSTS], seed = 2;
	uint32_t place = 0;

	for (int host = 0; host < HOSTS; host++)
		keys[host] = next_random(&seed);
	for (int host = 0; host < HOSTS; host++)
		place += keys[host] < keys[adapter / RAILS];
	return place;
}

/* The leaves come first. Each host of a leaf is reached through another spine. */
static void make_fat_tree(struct topology *t)
{
	struct error err = { 0 };
	uint32_t index;

	for (uint32_t i = 0; i < LEAVES + SPINES; i++)
		topology_add_switch(t, 0, FORMAT("switch%u", i), &index, &err);
	for (uint32_t i = 0; i < LEAVES * SPINES; i++)
		topology_add_cable(t, &(struct switch_port){ i / SPINES },
				   &(struct switch_port){ LEAVES + i % SPINES }, &err);
	for (uint32_t i = 0; i < HOSTS * RAILS; i++) {
		struct fabric_adapter adapter = { FORMAT("adapter%u", i), FORMAT("n%u", i / RAILS),
						  (char *)devices[i % RAILS],
						  .leaf = place_of(i) / PER_LEAF * RAILS + i % RAILS };

		topology_add_adapter(t, &adapter, &index, &err);
	}
	assert_string_equal(err.message, "");
	topology_finish(t);
	t->has_routes = true;
	for (uint32_t i = 0; i < LEAVES + SPINES; i++) {
		uint8_t *routes = t->switches[i].routes = calloc(t->adapter_count, 1);

		for (uint32_t to = 0; to < t->adapter_count; to++)
			if (t->adapters[to].leaf != i)
				routes[to] = 1 + (i < LEAVES ? place_of(to) % SPINES : t->adapters[to].leaf);
	}
}

static size_t count_unprobed_ports(const struct topology *t, const struct hostlist *hosts, unsigned peers,
				   bool covers)
{
	bool crossed[2 * LEAVES * SPINES] = { false };
	size_t left = 0;

	for (size_t self = 0; self < HOSTS; self++) {
		struct peer_plan plan;
		struct route route;

		plan_spread(&plan, HOSTS, self, peers);
		if (covers)
			assert_int_equal(plan_cover(&plan, hosts, self, t, devices, RAILS).cables, 0);
		assert_in_range(plan.count, peers, 3 * peers);
		for (size_t to = 0; to < t->adapter_count; to++) {
			if (!plan_has(&plan, to / RAILS, to % RAILS))
				continue;
			route_find(t, self * RAILS + to % RAILS, to, &route);
			for (uint32_t i = 0; i < route.port_count; i++)
				crossed[route.ports[i]] = true;
		}
	}
	for (size_t port = 0; port < ARRAY_SIZE(crossed); port++)
		left += !crossed[port];
	return left;
}

TEST(with_a_topology_the_probes_cross_every_cable_both_ways)
{
	struct topology topology = { 0 };
	struct hostlist hosts;

	make_fat_tree(&topology);
	assert_int_equal(hostlist_expand(&hosts, "n[0-63]", &(struct error){ 0 }), 0);
	assert_int_not_equal(count_unprobed_ports(&topology, &hosts, 4, false), 0);
	assert_int_equal(count_unprobed_ports(&topology, &hosts, 4, true), 0);
	hostlist_close(&hosts);
	topology_close(&topology);
}

static uint32_t send_at(struct probe_window *window, uint64_t ns)
{
	return window_send(window, (struct probe_time){ ns });
}

static void answer_at(struct probe_window *window, uint32_t sequence, uint64_t ns, uint32_t delay_ns)
{
	window_answer(window, &(struct probe_message){ PROBE_ANSWER, 1, sequence, delay_ns },
		      (struct probe_time){ ns });
}

TEST(the_far_hosts_delay_is_left_out_and_an_answer_counts_once)
{
	struct probe_window window;

	window_open(&window, 8);
	window.oldest = window.next = UINT32_MAX;
	for (int i = 0; i < 2; i++) {
		uint32_t sequence = send_at(&window, 1000);

		answer_at(&window, sequence, 5009000, 5000000);
		answer_at(&window, sequence, 9000000, 0);
		answer_at(&window, sequence + 1, 9000000, 0);
	}
	assert_int_equal(window.stats.sent, 2);
	assert_int_equal(window.stats.rtt_sum_ns, 2 * 8000);
	assert_int_equal(window.stats.rtt_counts[2], 2);
	assert_int_equal(window.stats.delay_sum_ns, 2 * 5000000);
	window_close(&window);
}

TEST(stamps_may_wrap_and_come_in_any_order)
{
	static const int orders[][3] = { { 0, 1, 2 }, { 0, 2, 1 }, { 1, 0, 2 },
					 { 1, 2, 0 }, { 2, 0, 1 }, { 2, 1, 0 } };
	struct probe_window window;

	window_open(&window, 8);
	window.clock_khz = 250000;
	window.clock_mask = (1ULL << 41) - 1;
	for (size_t i = 0; i < ARRAY_SIZE(orders); i++) {
		uint32_t sequence = send_at(&window, 1);

		for (const int *step = orders[i]; step < orders[i] + 3; step++) {
			struct probe_message answer = { *step == 1 ? PROBE_EARLY_ANSWER : PROBE_DELAY, 1,
							sequence, *step == 1 ? 0 : 37000 };

			if (*step == 0)
				window_left(&window, sequence, window.clock_mask - 99);
			else
				window_answer(&window, &answer,
					      (struct probe_time){ SECOND, SECOND, *step == 1 ? 9900 : 0 });
		}
	}
	assert_int_equal(window.stats.sent, 6);
	assert_int_equal(window.stats.rtt_sum_ns, 6 * 3000);
	window_close(&window);
}

TEST(a_wait_for_a_cpu_at_either_end_is_not_the_fabrics)
{
	struct probe_window window;

	window_open(&window, 8);
	window_answer(&window, &(struct probe_message){ PROBE_ANSWER, 1, send_at(&window, 0) },
		      (struct probe_time){ 4 * MILLISECOND, .unseen_ns = 3 * MILLISECOND });
	window_answer(&window,
		      &(struct probe_message){ PROBE_ANSWER, 1, send_at(&window, 0), .unseen_ns = 3000000 },
		      (struct probe_time){ 4 * MILLISECOND });
	assert_int_equal(window.stats.sent, 2);
	assert_int_equal(window.stats.untimed, 2);
	assert_int_equal(window.stats.rtt_sum_ns, 0);
	window_close(&window);
}

TEST(a_probe_is_lost_only_if_the_far_agent_was_answering)
{
	struct probe_window window;

	window_open(&window, 8);
	for (uint64_t ns = 10; ns <= 50; ns += 10)
		send_at(&window, ns);
	assert_false(window_has_overdue(&window, 10));
	assert_true(window_has_overdue(&window, 45));
	assert_int_equal(window.stats.sent, 0);
	window_settle(&window, 45, 15);
	assert_int_equal(window.stats.unjudged, 1);
	assert_int_equal(window.stats.lost, 3);
	assert_int_equal(window.stats.sent, 3);
	for (int i = 0; i < 100; i++)
		send_at(&window, 60);
	assert_int_equal(window.stats.lost, 3);
	assert_int_equal(window.stats.unjudged, 1 + 101 - 8);
	window_close(&window);
}

TEST(a_link_goes_bad_and_recovers)
{
	struct probe_window window;

	window_open(&window, 8);
	for (int i = 1; i <= 8; i++) {
		send_at(&window, 1);
		window_settle(&window, UNSET, 0);
		assert_int_equal(window.stats.lossy, i >= 3);
		assert_int_equal(window.stats.unreachable, i == 8);
	}
	for (int i = 1; i <= 32; i++) {
		answer_at(&window, send_at(&window, 1), i <= 12 ? 2 * MILLISECOND : 5000, 0);
		assert_int_equal(window.stats.lossy, i < 32);
		assert_int_equal(window.stats.slow, i >= 12 && i < 24);
		assert_false(window.stats.unreachable);
	}
	window_close(&window);
}

TEST(an_address_gets_what_the_replies_brought_until_it_is_confirmed)
{
	struct send_budget budget = { 0 };
	size_t probes = 0, answers = 0;

	assert_false(budget_spend(&budget, ANSWER_BYTES));
	for (int i = 0; i < 100; i++)
		budget_add_reply(&budget);
	while (budget_allows_probe(&budget) && budget_spend(&budget, PROBE_BYTES))
		probes++;
	while (budget_spend(&budget, ANSWER_BYTES))
		answers++;
	assert_true(probes && answers);
	assert_int_equal(probes * PROBE_BYTES + answers * ANSWER_BYTES, 2 * HELLO_BYTES);
	budget.confirmed = true;
	assert_true(budget_allows_probe(&budget) && budget_spend(&budget, PROBE_BYTES));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_rail_of_every_host_is_probed_by_as_many_as_it_probes),
		cmocka_unit_test(the_order_and_case_of_the_list_do_not_matter),
		cmocka_unit_test(with_a_topology_the_probes_cross_every_cable_both_ways),
		cmocka_unit_test(the_far_hosts_delay_is_left_out_and_an_answer_counts_once),
		cmocka_unit_test(stamps_may_wrap_and_come_in_any_order),
		cmocka_unit_test(a_wait_for_a_cpu_at_either_end_is_not_the_fabrics),
		cmocka_unit_test(a_probe_is_lost_only_if_the_far_agent_was_answering),
		cmocka_unit_test(a_link_goes_bad_and_recovers),
		cmocka_unit_test(an_address_gets_what_the_replies_brought_until_it_is_confirmed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
