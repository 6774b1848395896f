/* SPDX-License-Identifier: BSD-2-Clause */
/* The agents' plans, simulated for whole clusters, and the counting of probes. */
#include "unit.h"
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_rail_of_every_host_is_probed_by_as_many_as_it_probes),
		cmocka_unit_test(the_order_and_case_of_the_list_do_not_matter),
		cmocka_unit_test(the_far_hosts_delay_is_left_out_and_an_answer_counts_once),
		cmocka_unit_test(stamps_may_wrap_and_come_in_any_order),
		cmocka_unit_test(a_wait_for_a_cpu_at_either_end_is_not_the_fabrics),
		cmocka_unit_test(a_probe_is_lost_only_if_the_far_agent_was_answering),
		cmocka_unit_test(a_link_goes_bad_and_recovers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
