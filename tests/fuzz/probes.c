/* SPDX-License-Identifier: BSD-2-Clause */
/* The input is one hello to an agent, and also a series of messages on a link that has probes open. */
#include "watch/probes.h"
#include "fuzz.h"

#include <string.h>

static void take_hello(const uint8_t *data, size_t size)
{
	struct watch_hello hello, again;
	uint8_t encoded[HELLO_BYTES];

	if (!watch_hello_decode(&hello, data, size))
		return;
	REQUIRE(size >= HELLO_BYTES && is_plain(hello.host, "") && is_plain(hello.device, ""));
	watch_hello_encode(&hello, encoded);
	REQUIRE(watch_hello_decode(&again, encoded, sizeof encoded));
	REQUIRE(again.token == hello.token && strcmp(again.host, hello.host) == 0);
}

static void take_message(struct probe_window *window, const uint8_t *data, size_t size, uint64_t now_ns)
{
	struct probe_message message;
	uint8_t encoded[PROBE_BYTES];

	if (!probe_decode(&message, data, size))
		return;
	REQUIRE(probe_encode(&message, encoded) <= size);
	if (message.kind == PROBE_REQUEST) {
		REQUIRE(size >= 2 * (size_t)ANSWER_BYTES);
		window_left(window, message.sequence, message.token);
	} else {
		window_answer(window, &message, (struct probe_time){ now_ns, 0, message.token });
	}
}

/* Whatever comes, each probe is counted once. */
static void take_messages(const uint8_t *data, size_t size, uint64_t clock_khz)
{
	struct probe_window window;
	uint64_t timed = 0, now_ns = 1;

	window_open(&window, 4);
	window.clock_khz = clock_khz;
	window.clock_mask = UINT64_MAX;
	for (size_t at = 0; at < size; at += ANSWER_BYTES, now_ns += MILLISECOND) {
		window_send(&window, (struct probe_time){ now_ns });
		take_message(&window, data + at, MIN(size - at, PROBE_BYTES), now_ns + MILLISECOND);
	}
	window_settle(&window, UNSET, 0);
	for (int i = 0; i <= RTT_BUCKETS; i++)
		timed += window.stats.rtt_counts[i];
	REQUIRE(window.stats.sent + window.stats.unjudged == window.next);
	REQUIRE(window.stats.lost + window.stats.untimed + timed == window.stats.sent);
	window_close(&window);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	take_hello(data, size);
	take_messages(data, size, 0);
	take_messages(data, size, 156250);
	return 0;
}
