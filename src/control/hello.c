/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the plan in a client's first message, and holds it against a server's limits. */
#include "control/hello.h"

#include "util/text.h"

#define ROW_SETUP_NS (200 * MILLISECOND) /* with the usual warm-up */

static int over_limit(const char *what, const char *option, uint64_t wanted, uint64_t limit, enum unit unit,
		      struct error *err)
{
	if (wanted <= limit)
		return 0;
	return fail(err, "refused", FORMAT("ask for less, or raise %s on the server", option),
		    "the test needs %s %s, and the server's %s is %s", show_typed(wanted, unit).text, what,
		    option, show_typed(limit, unit).text);
}

static int check_limits(const struct plan *plan, const struct limits *limits, struct error *err)
{
	const struct settings *s = &plan->settings;
	uint64_t memory_bytes = 0, queues = given_or(s->queues, s->threads);

	for (unsigned i = 0; i < plan->flow_count; i++) {
		struct settings own = *s;

		if (!plan_settings_for(plan, &plan->flows[i], 1, &own, &(struct error){ 0 }))
			memory_bytes = MAX(memory_bytes, config_memory_bytes(&own, &plan->flows[i]));
	}
	for (unsigned i = 0; i < plan->trial_count; i++) {
		struct demand demand = trial_demand(&plan->trials[i]);

		queues = MAX(queues, demand.queues);
		memory_bytes = MAX(memory_bytes, demand.memory_bytes);
	}
	for (unsigned i = 0; i < s->cpus.count; i++)
		if (!cpu_allowed(s->cpus.item[i]))
			return fail(err, "refused", "check --peer-cpu", "the server may not run on CPU %d",
				    (int)s->cpus.item[i]);
	if (over_limit("QPs", "--max-queues", queues, limits->queues, UNIT_COUNT, err) ||
	    over_limit("of memory", "--max-memory", roundup(memory_bytes, 64 * KIB), limits->memory_bytes,
		       UNIT_BYTES, err))
		return -1;
	return over_limit("in all", "--max-time", plan_time_ns(plan), limits->time_ns, UNIT_NS, err);
}

/* A plan that fits --max-time must not lose its last seconds to the time that setting up takes. */
struct turn_time turn_time(const struct plan *plan, const struct limits *limits)
{
	uint64_t planned_ns = plan_time_ns(plan), rows = plan->flow_count * plan->settings.repeat;
	uint64_t setup_ns = MIN(limits->timeout_ns, HELLO_NS) + MIN(rows * ROW_SETUP_NS, planned_ns);

	if (!planned_ns || plan->settings.forever)
		return (struct turn_time){ 0, limits->time_ns };
	return (struct turn_time){ planned_ns, MAX(limits->time_ns, planned_ns + setup_ns) };
}

int hello_read_plan(struct plan *plan, json_t *json, const struct limits *limits, struct error *err)
{
	if (plan_from_peer(plan, json, err))
		return -1;
	return limits ? check_limits(plan, limits, err) : 0;
}

int hello_read(struct plan *plan, json_t *hello, const struct limits *limits, struct error *err)
{
	int oldest, newest;

	if (!message_is(hello, "hello") || json_unpack(hello, "{s[ii]}", "protocol", &oldest, &newest))
		return fail(err, "protocol", NULL, "the first message is not a hello");
	if (oldest > PROTOCOL_NEWEST || newest < PROTOCOL_OLDEST)
		return fail(err, "refused",
			    oldest > PROTOCOL_NEWEST ? "upgrade the server" : "upgrade the client",
			    "the client speaks protocol versions %d to %d, and the server %d to %d", oldest,
			    newest, PROTOCOL_OLDEST, PROTOCOL_NEWEST);
	return hello_read_plan(plan, json_object_get(hello, "plan"), limits, err);
}
