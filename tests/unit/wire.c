/* SPDX-License-Identifier: BSD-2-Clause */
/* The bytes of perftest's control messages, and the figures that come of them. */
#include "unit.h"

#include "compat/perftest/wire.h"

TEST(versions_compare_as_decimals_and_only_ours_is_marked)
{
	assert_string_equal((const char *)our_version, "6.29");
	assert_true(version_is_extended(our_version));
	assert_false(version_is_extended((uint8_t[VERSION_BYTES]){ "6.29" }));
	assert_false(version_is_extended((uint8_t[VERSION_BYTES]){ "6.29\0rdmm\2" }));
	assert_int_equal(version_decode((uint8_t[VERSION_BYTES]){ "6.06" }), 606);
	assert_int_equal(version_decode((uint8_t[VERSION_BYTES]){ "6.3" }), 630);
	assert_int_equal(version_decode((uint8_t[VERSION_BYTES]){ "GET / HTTP/1.0" }), 0);
	assert_int_equal(version_decode((const uint8_t *)"6.29999999999999999"), 0);
}

TEST(a_record_has_four_forms)
{
	static const enum record_form forms[] = { RECORD_BINARY, RECORD_WIDE_BINARY, RECORD_TEXT_WITH_GID };
	struct record record = { 7, 16, 0x11, 0x112f, 0x2a5, 0x55e545d37000 }, back;
	uint8_t bytes[RECORD_TEXT_WITH_GID];

	ip_parse("192.0.2.1", &record.gid);
	record_encode(&record, RECORD_TEXT, bytes);
	assert_string_equal((char *)bytes, "0007:0010:000011:00112f:000002a5:000055e545d37000:00000000");
	assert_int_equal(record_text_has_gid(bytes, false), false);
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		record_encode(&record, forms[i], bytes);
		assert_true(record_decode(&back, forms[i], bytes));
		assert_true(back.psn == record.psn && back.vaddr == record.vaddr &&
			    ip_equal(&back.gid, &record.gid));
	}
	assert_string_equal((char *)bytes + 50, "00:00:00:00:00:00:00:00:00:00:ff:ff:c0:00:02:01:00000000:");
	assert_int_equal(record_text_has_gid(bytes, false), true);
	bytes[7] = 'g';
	assert_false(record_decode(&back, RECORD_TEXT_WITH_GID, bytes));
	record_encode(&record, RECORD_WIDE_BINARY, bytes);
	assert_memory_equal(bytes + 40, &record.gid, sizeof record.gid);
}

/* Debian's perftest is too old to send a block, so its layout is held here. */
TEST(the_parameter_block_has_perftests_layout)
{
	static const uint8_t expected[80] = {
		[7] = 1, [11] = 3, [15] = 1, [23] = 1, [27] = 1, [37] = 1, [55] = 4, [59] = 2, [63] = 1
	};
	struct block block = { { TEST_BW, OP_WRITE_IMM, QP_UC, 4, .size_bytes = 65536, .count = 5000,
				 .duration_ns = 2 * SECOND },
			       .cm_control = true,
			       .reads = 16 };
	struct block back = { { TEST_BW, OP_WRITE_IMM, QP_UC, 4, .count = 9 }, .gbits = true };
	uint8_t bytes[BLOCK_BYTES], other[BLOCK_BYTES];
	struct error err = { 0 };

	block_encode(&block, bytes);
	assert_memory_equal(bytes, expected, sizeof expected);
	assert_memory_equal(bytes + 224, &block.reads, sizeof block.reads);
	assert_int_equal(block_decode(&back, bytes, &err), 0);
	assert_true(back.params.duration_ns == 2 * SECOND && back.params.size_bytes == 65536 && !back.gbits);
	block.params.qp_type = QP_RC;
	block_encode(&block, other);
	assert_int_equal(block_compare(other, bytes, false, &err), -1);
	assert_contains(err.message, "--connection is RC here and UC at the other end");
	bytes[32] = 1;
	assert_int_equal(block_decode(&back, bytes, &err), -1);
}

TEST(a_report_reads_the_same_in_either_unit)
{
	struct rate rate = rate_of(4096, 1000, 2e6, 3e6);
	uint64_t words[REPORT_WORDS];

	for (int gbits = 0; gbits < 2; gbits++) {
		report_encode(&rate, gbits, words);
		assert_near(report_decode(words).bytes_per_second, 4096 * 2e6, 1e-12);
		assert_near(report_decode(words).peak_bytes_per_second, 4096 * 3e6, 1e-12);
	}
	memset(words, 0xff, sizeof words);
	assert_true(report_decode(words).bytes_per_second == 0);
}

TEST(two_counted_directions_share_the_longer_window)
{
	struct round round = { 1000, .ours = rate_of(1000, 100, 100, 100),
			       .theirs = rate_of(1000, 100, 25, 25) };
	const struct test_config both = { .sends = true, .peer_sends = true };

	assert_near(round_total(&round, &both, true).per_second, 50, 1e-12);
	assert_near(round_total(&round, &both, false).per_second, 125, 1e-12);
}

TEST(datagrams_count_where_and_when_they_arrive)
{
	struct round round = { 1000, .stats = { .sent = 100, .seconds = 1 } };
	const struct test_config sender = { .op = OP_SEND, .sends = true };

	round_take_theirs(&round, &sender, true,
			  &(struct run_stats){ .received = 80, .lost = 20, .seconds = 2 });
	assert_near(round.ours.per_second, 40, 1e-12);
	assert_int_equal(round.lost, 20);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(versions_compare_as_decimals_and_only_ours_is_marked),
		cmocka_unit_test(a_record_has_four_forms),
		cmocka_unit_test(the_parameter_block_has_perftests_layout),
		cmocka_unit_test(a_report_reads_the_same_in_either_unit),
		cmocka_unit_test(two_counted_directions_share_the_longer_window),
		cmocka_unit_test(datagrams_count_where_and_when_they_arrive),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
