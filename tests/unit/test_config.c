/* SPDX-License-Identifier: BSD-2-Clause */
/* The choices that the loops rely on hold for any settings that pass the checks. */
#include "unit.h"

#include "config/test_config.h"

static const struct dev_caps roce = {
	.max_message_bytes = GIB,
	.datagram_bytes = 1024,
	.max_queues = 1000,
	.max_depth = 4096,
	.max_completions = 32767,
	.max_shared_receives = 8192,
	.atomics = true,
	.immediates = true,
	.unreliable_types = true,
	.acknowledges = true,
};

static uint64_t maybe(uint64_t *seed, uint64_t most, uint64_t otherwise)
{
	return next_random(seed) & 1 ? 1 + next_random(seed) % most : otherwise;
}

static void check_config(const struct test_config *s, const struct flow *flow)
{
	uint64_t completions = (uint64_t)s->queues * SPARE_REQUESTS +
			       (uint64_t)s->recv_depth * (s->settings->srq ? 1 : s->queues);

	if (s->sends) {
		if (!s->signal_every || !s->batch)
			abort();
		assert_true(s->signal_every <= s->depth && s->depth % s->batch == 0);
		assert_true(s->ring % s->batch == 0 && s->ring % s->signal_every == 0);
		assert_true(s->signal_every % s->batch == 0 || s->ring == s->batch);
		completions += (uint64_t)s->queues * howmany(s->depth, s->signal_every);
	}
	assert_true(completions <= roce.max_completions);
	assert_true(s->recv_depth >= s->recv_batch || !(config_receives(s) || s->fenced || s->handshakes));
	assert_true(2 * s->area_bytes * s->queues <= config_memory_bytes(s->settings, flow));
}

TEST(random_settings_give_a_config_that_cannot_deadlock_or_overrun)
{
	uint64_t seed = 4, resolved = 0;
	struct settings s;

	for (int round = 0; round < 50000; round++) {
		struct flow flow = { round & 1, next_random(&seed) % OP_COUNT,
				     1ULL << next_random(&seed) % 24, false };
		struct error err = { 0 };
		struct test_config cfg;

		settings_preset(&s);
		s.depth = maybe(&seed, 300, UNSET);
		s.batch = maybe(&seed, 12, 1);
		s.signal_every = maybe(&seed, 200, UNSET);
		s.queues = maybe(&seed, 1000, UNSET);
		s.qp_type = maybe(&seed, 2, QP_RC);
		s.srq = maybe(&seed, 1, 0);
		s.bidir = maybe(&seed, 1, 0);
		if (settings_check(&s, &err) ||
		    config_resolve(&cfg, &s, &flow, &roce, (struct role){ round & 2, round & 4 }, &err))
			continue;
		check_config(&cfg, &flow);
		resolved++;
	}
	assert_true(resolved > 10000);
}

TEST(a_transport_that_only_buffers_is_fenced_and_one_without_rnr_gets_credits)
{
	struct dev_caps iwarp = roce;
	struct settings s;
	struct test_config cfg;

	iwarp.acknowledges = iwarp.immediates = false;
	iwarp.needs_credits = iwarp.needs_handshake = true;
	settings_preset(&s);
	assert_false(config_resolve(&cfg, &s, &(struct flow){ TEST_BW, OP_SEND, 8, false }, &iwarp,
				    (struct role){ .dials = true }, &(struct error){ 0 }));
	assert_true(cfg.fenced && cfg.credited && cfg.handshakes && config_challenges(&cfg));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_settings_give_a_config_that_cannot_deadlock_or_overrun),
		cmocka_unit_test(a_transport_that_only_buffers_is_fenced_and_one_without_rnr_gets_credits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
