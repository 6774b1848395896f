/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes perftest's control connection over rdma_cm. */
#include "compat/perftest/relay.h"

#include "util/quantity.h"
#include "util/text.h"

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

static void explain_failure(const struct relay *relay, const struct sockaddr_storage *to, uint64_t tried_ns,
			    struct error *err)
{
	static const struct {
		const char *code, *why, *remedy;
	} causes[] = {
		[RELAY_NO_ANSWER] = { "no_path", "nothing answered",
				      "give the address of the server's RDMA port, and check that RDMA "
				      "packets pass both ways" },
		[RELAY_NO_ROUTE] = { "no_path", "there is no route to it",
				     "check that it answers a ping from the RDMA port and, on InfiniBand, "
				     "the subnet manager" },
		[RELAY_NO_DEVICE] = { "wrong_device", "no RDMA device of this host has a route to it",
				      "give the address of the server's RDMA port, not of its management "
				      "port" },
		[RELAY_NO_LISTENER] = { "no_server", "its RDMA port answers, but nothing listens there",
					"start the server with -R or -z too, and with the same -p" },
		[RELAY_REJECTED] = { "refused", "it rejected the connection",
				     "see what the server printed; it may have a client already, or listen "
				     "on another address" },
	};
	struct in6_addr ip = ip_from_socket((const struct sockaddr *)to);
	enum relay_failure failure = relay_last_failure(relay);

	error_set(err, causes[failure].code, causes[failure].remedy,
		  "cannot reach %s over rdma_cm after trying for %s: %s", ip_show(&ip).text,
		  show_typed(tried_ns, UNIT_NS).text, causes[failure].why);
}

struct relay *relay_dial(struct supervisor *supervisor, const struct relay_address *own,
			 const struct sockaddr_storage *to, int *fd, struct error *err)
{
	uint64_t until_ns = rdmm_monotonic_ns() + supervisor->timeout_ns;
	struct relay *relay = relay_open(own, 0, to, err);
	int got = relay ? 0 : -1;

	while (!got && rdmm_monotonic_ns() < until_ns) {
		got = try_connect(relay, supervisor, until_ns, err);
		if (!got)
			got = supervisor_poll(supervisor, -1, 0, rdmm_monotonic_ns() + REDIAL_NS, err);
	}
	if (!got)
		explain_failure(relay, to, supervisor->timeout_ns, err);
	if (got == 1 && (*fd = relay_start(relay, supervisor->timeout_ns, err)) >= 0)
		return relay;
	relay_close(relay);
	return NULL;
}
