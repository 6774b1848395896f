/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes perftest's control connection over rdma_cm. */
#include "compat/perftest/relay.h"

#include "util/quantity.h"

#include <rdmameter.h>

#define REDIAL_NS (50 * MILLISECOND)

/* Returns 1 once connected, 0 if the try fails or nothing happens in time, or -1. */
static int try_connect(struct relay *relay, struct supervisor *supervisor, uint64_t until_ns,
		       struct error *err)
{
	int got, fd;

	if (relay_begin(relay, err))
		return -1;
	while (!(got = relay_progress(relay, &fd)) && fd >= 0) {
		int ready = supervisor_poll(supervisor, fd, POLLIN,
					    MIN(until_ns, rdmm_monotonic_ns() + supervisor->timeout_ns), err);

		if (ready <= 0)
			return ready;
	}
	return got;
}

int relay_accept(struct relay *relay, struct supervisor *supervisor, struct error *err)
{
	int got = 0;

	while (!got)
		got = try_connect(relay, supervisor, UNSET, err);
	return got < 0 ? -1 : relay_start(relay, supervisor->timeout_ns, err);
}

struct relay *relay_dial(struct supervisor *supervisor, const struct relay_address *own,
			 const struct sockaddr_storage *to, int *fd, struct error *err)
{
	uint64_t until_ns = rdmm_monotonic_ns() + supervisor->timeout_ns;
	struct in6_addr ip = ip_from_socket((const struct sockaddr *)to);
	struct relay *relay = relay_open(own, 0, to, err);
	int got = relay ? 0 : -1;

	while (!got && rdmm_monotonic_ns() < until_ns) {
		got = try_connect(relay, supervisor, until_ns, err);
		if (!got)
			got = supervisor_poll(supervisor, -1, 0, rdmm_monotonic_ns() + REDIAL_NS, err);
	}
	if (!got)
		error_set(err, "no_server",
			  "start the server with -R or -z too, and give the address of its RDMA port",
			  "cannot reach %s over rdma_cm after trying for %s; the last event was %s",
			  ip_show(&ip).text, show_typed(supervisor->timeout_ns, UNIT_NS).text,
			  relay_last_event(relay));
	if (got == 1 && (*fd = relay_start(relay, supervisor->timeout_ns, err)) >= 0)
		return relay;
	relay_close(relay);
	return NULL;
}
