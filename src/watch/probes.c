/* SPDX-License-Identifier: BSD-2-Clause */
/* Counts the probes of one link, and works out their round trips. */
#include "watch/probes.h"

#include "util/fatal.h"

/* Waking a thread on an idle CPU takes less than this. */
#define STARVED_NS (200 * MICROSECOND)

enum { SLOW_OF_LAST_16 = 12, RECOVERED_OF_LAST_16 = 4, LONGEST_MS = 3600000 };

const uint64_t rtt_bounds_ns[RTT_BUCKETS] = {
	2500,	 5000,	  10000,   25000,    50000,    100000,	 250000,    500000,
	1000000, 2500000, 5000000, 10000000, 25000000, 50000000, 100000000, 250000000,
};

void budget_add_reply(struct send_budget *budget)
{
	budget->bytes = MIN(budget->bytes + HELLO_BYTES, 2 * HELLO_BYTES);
}

bool budget_spend(struct send_budget *budget, size_t bytes)
{
	if (budget->confirmed)
		return true;
	if (bytes > budget->bytes)
		return false;
	budget->bytes -= bytes;
	return true;
}

bool budget_allows_probe(const struct send_budget *budget)
{
	return budget->confirmed || budget->bytes >= PROBE_BYTES + HELLO_BYTES / 2;
}

void window_open(struct probe_window *window, uint64_t least_size)
{
	*window = (struct probe_window){ .size = 1 };
	while (window->size < least_size)
		window->size *= 2;
	window->ring = new_array(window->size, struct sent_probe);
}

void window_close(struct probe_window *window)
{
	free(window->ring);
}

uint64_t stamps_apart_ns(uint64_t from, uint64_t to, uint64_t clock_khz, uint64_t clock_mask)
{
	uint64_t ticks = (to - from) & clock_mask;

	if (ticks > clock_mask / 2 || ticks / clock_khz > LONGEST_MS)
		return 0;
	return (uint64_t)((double)ticks * MILLISECOND / (double)clock_khz);
}

static struct sent_probe *probe_at(const struct probe_window *window, uint32_t sequence)
{
	return &window->ring[sequence & (window->size - 1)];
}

static struct sent_probe *find_open(const struct probe_window *window, uint32_t sequence)
{
	if (sequence - window->oldest >= window->next - window->oldest || probe_at(window, sequence)->done)
		return NULL;
	return probe_at(window, sequence);
}

/* Lossy at three of the last 64, and sound again after 32 in a row. Unreachable at 8 in a row. */
static void count_outcome(struct probe_window *window, bool lost)
{
	window->stats.sent++;
	window->stats.lost += lost;
	window->recent_lost = window->recent_lost << 1 | lost;
	window->stats.unreachable = (uint8_t)window->recent_lost == UINT8_MAX;
	if (window->stats.lossy && !(uint32_t)window->recent_lost)
		window->recent_lost = 0;
	if (__builtin_popcountll(window->recent_lost) >= LOSSY_PROBES)
		window->stats.lossy = true;
	else if (!window->recent_lost)
		window->stats.lossy = false;
}

static void count_rtt(struct probe_window *window, uint64_t rtt_ns, uint64_t delay_ns)
{
	struct probe_stats *stats = &window->stats;
	unsigned bucket = 0;

	while (bucket < RTT_BUCKETS && rtt_ns > rtt_bounds_ns[bucket])
		bucket++;
	stats->rtt_counts[bucket]++;
	stats->rtt_sum_ns += rtt_ns;
	stats->delay_sum_ns += delay_ns;
	window->recent_slow = window->recent_slow << 1 | (rtt_ns > SLOW_RTT_NS);
	int slow = __builtin_popcount((uint16_t)window->recent_slow);

	stats->slow = stats->slow ? slow > RECOVERED_OF_LAST_16 : slow >= SLOW_OF_LAST_16;
}

static void time_if_complete(struct probe_window *window, struct sent_probe *probe)
{
	if (!probe->has_left || !probe->has_answer || !probe->has_delay)
		return;
	uint64_t whole_ns = probe->answered.ns - probe->sent.ns, unseen_ns = probe->far_unseen_ns;

	if (window->clock_khz)
		whole_ns = stamps_apart_ns(probe->sent.stamp, probe->answered.stamp, window->clock_khz,
					   window->clock_mask);
	else
		unseen_ns += probe->answered.unseen_ns - probe->sent.unseen_ns;
	uint64_t rtt_ns = whole_ns - MIN(whole_ns, probe->far_delay_ns);

	probe->done = true;
	if (!rtt_ns || unseen_ns > MAX(STARVED_NS, rtt_ns / 10))
		window->stats.untimed++;
	else
		count_rtt(window, rtt_ns, probe->far_delay_ns);
}

static void retire_oldest(struct probe_window *window, uint64_t answering_since_ns)
{
	const struct sent_probe *probe = probe_at(window, window->oldest++);

	if (probe->done)
		return;
	if (probe->has_answer)
		window->stats.untimed++;
	else if (probe->sent.ns > answering_since_ns)
		count_outcome(window, true);
	else
		window->stats.unjudged++;
}

void window_restart(struct probe_window *window, uint32_t sequence)
{
	window_settle(window, UNSET, UNSET);
	window->oldest = window->next = sequence;
}

uint32_t window_send(struct probe_window *window, struct probe_time now)
{
	if (window->next - window->oldest == window->size)
		retire_oldest(window, UNSET);
	*probe_at(window, window->next) = (struct sent_probe){ .sent = now, .has_left = !window->clock_khz };
	return window->next++;
}

void window_left(struct probe_window *window, uint32_t sequence, uint64_t stamp)
{
	struct sent_probe *probe = find_open(window, sequence);

	if (!probe)
		return;
	probe->sent.stamp = stamp;
	probe->has_left = true;
	time_if_complete(window, probe);
}

bool window_answer(struct probe_window *window, const struct probe_message *answer, struct probe_time now)
{
	struct sent_probe *probe = find_open(window, answer->sequence);

	if (!probe)
		return false;
	if (answer->kind != PROBE_DELAY && !probe->has_answer) {
		probe->answered = now;
		probe->has_answer = true;
		count_outcome(window, false);
	}
	if (answer->kind != PROBE_EARLY_ANSWER) {
		probe->far_delay_ns = answer->delay_ns;
		probe->far_unseen_ns = answer->unseen_ns;
		probe->has_delay = true;
	}
	time_if_complete(window, probe);
	return true;
}

static const struct sent_probe *oldest_before(const struct probe_window *window, uint64_t before_ns)
{
	const struct sent_probe *probe = probe_at(window, window->oldest);

	return window->oldest != window->next && probe->sent.ns < before_ns ? probe : NULL;
}

bool window_has_overdue(struct probe_window *window, uint64_t before_ns)
{
	const struct sent_probe *probe;

	while ((probe = oldest_before(window, before_ns)) && probe->has_answer)
		retire_oldest(window, UNSET);
	return probe != NULL;
}

void window_settle(struct probe_window *window, uint64_t before_ns, uint64_t answering_since_ns)
{
	while (oldest_before(window, before_ns))
		retire_oldest(window, answering_since_ns);
}
