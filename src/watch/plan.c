/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses an agent's peers, so that their number does not grow with the cluster. */
#include "watch/plan.h"

#include "fabric/cover.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *lower_case(char to[HOSTLIST_MAX_NAME + 1], const char *name)
{
	size_t length = strnlen(name, HOSTLIST_MAX_NAME);

	for (size_t i = 0; i < length; i++)
		to[i] = (char)tolower((unsigned char)name[i]);
	to[length] = '\0';
	return to;
}

static int compare_hosts(const void *a, const void *b)
{
	char first[HOSTLIST_MAX_NAME + 1], second[HOSTLIST_MAX_NAME + 1];

	return strverscmp(lower_case(first, *(char *const *)a), lower_case(second, *(char *const *)b));
}

void plan_sort_hosts(struct hostlist *hosts)
{
	qsort(hosts->names, hosts->count, sizeof *hosts->names, compare_hosts);
}

ssize_t plan_find_host(const struct hostlist *hosts, const char *name)
{
	char **found = bsearch(&name, hosts->names, hosts->count, sizeof *hosts->names, compare_hosts);

	return found ? found - hosts->names : -1;
}

static bool plan_add(struct peer_plan *plan, size_t host, uint64_t rails)
{
	unsigned at = 0;

	while (at < plan->count && plan->peers[at].host != host)
		at++;
	if (at == PLAN_MAX_PEERS)
		return false;
	if (at == plan->count)
		plan->peers[plan->count++] = (struct planned_peer){ .host = host };
	plan->peers[at].rails |= rails;
	return true;
}

/* Neighbours in the list tend to share a leaf, so distances that grow by a factor cross each tier. */
void plan_spread(struct peer_plan *plan, size_t host_count, size_t self, unsigned peers)
{
	unsigned steps = howmany(peers, 2);
	size_t farthest = (host_count - 1) / 2, distance = 0;

	plan->count = 0;
	for (unsigned step = 0; step < steps; step++) {
		size_t by_factor = (size_t)lround(pow((double)farthest, (double)step / (steps - 1)));

		distance = MAX(distance + 1, by_factor);
		if (distance > host_count / 2)
			break;
		plan_add(plan, (self + distance) % host_count, UINT64_MAX);
		plan_add(plan, (self + host_count - distance) % host_count, UINT64_MAX);
	}
}

static void join_hosts(struct fabric *fabric, const struct hostlist *hosts, const struct topology *topology,
		       const char *const *devices, unsigned rail_count)
{
	json_auto_t *ends = json_array();

	for (size_t host = 0; host < hosts->count; host++)
		for (unsigned rail = 0; rail < rail_count; rail++)
			json_array_append_new(ends, json_pack("{ss si ss}", "host", hosts->names[host],
							      "rail", rail, "device", devices[rail]));
	fabric_join(fabric, topology, ends);
}

struct plan_gaps plan_cover(struct peer_plan *plan, const struct hostlist *hosts, size_t self,
			    const struct topology *topology, const char *const *devices, unsigned rail_count)
{
	struct plan_gaps gaps = { 0 };
	struct fabric fabric;
	struct cover cover;

	join_hosts(&fabric, hosts, topology, devices, rail_count);
	cover_plan(&cover, &fabric);
	for (const struct cover_link *link = cover.links; link < cover.links + cover.count; link++)
		if (link->from / rail_count == self && link->to / rail_count != self)
			gaps.peers += !plan_add(plan, link->to / rail_count, 1ULL << link->from % rail_count);
	for (uint32_t end = 0; end < fabric.end_count; end++)
		gaps.ends += fabric.ends[end].adapter == NO_INDEX;
	for (uint32_t port = 0; port < topology->port_count; port += 2)
		gaps.cables += !cover.used[port] && !cover.used[port_peer(port)];
	cover_close(&cover);
	fabric_close(&fabric);
	return gaps;
}
