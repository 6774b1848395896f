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
