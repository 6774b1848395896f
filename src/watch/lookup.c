/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps the requests of getaddrinfo_a(). They are static, since one that is under way cannot be cancelled. */
#include "watch/lookup.h"

#include "util/text.h"

#include <netdb.h>
#include <string.h>

enum { MAX_LOOKUPS = 64 };

static const struct addrinfo hints = { .ai_socktype = SOCK_DGRAM };

static struct lookup {
	char name[HOSTLIST_MAX_NAME + 1]; /* empty if it is free */
	struct gaicb request;
} lookups[MAX_LOOKUPS];

/* Frees @list. */
static struct host_addresses take_addresses(struct addrinfo *list)
{
	struct host_addresses found = { .resolved_ns = rdmm_monotonic_ns() };

	for (const struct addrinfo *at = list; at && found.count < HOST_ADDRESSES; at = at->ai_next)
		found.ip[found.count++] = ip_from_socket(at->ai_addr);
	if (list)
		freeaddrinfo(list);
	return found;
}

struct host_addresses lookup_and_wait(const char *name)
{
	struct addrinfo *list;

	return take_addresses(getaddrinfo(name, NULL, &hints, &list) ? NULL : list);
}

static struct lookup *find_lookup(const char *name)
{
	for (struct lookup *lookup = lookups; lookup < lookups + MAX_LOOKUPS; lookup++)
		if (strcmp(lookup->name, name) == 0)
			return lookup;
	return NULL;
}

void lookup_start(const char *name, struct host_addresses *known)
{
	struct lookup *lookup = find_lookup("");
	struct in6_addr ip;

	if (ip_parse(name, &ip)) {
		*known = (struct host_addresses){ 1, { ip }, rdmm_monotonic_ns() };
		return;
	}
	if (!lookup || find_lookup(name))
		return;
	TEXT_COPY(lookup->name, name);
	lookup->request = (struct gaicb){ .ar_name = lookup->name, .ar_request = &hints };
	if (getaddrinfo_a(GAI_NOWAIT, &(struct gaicb *){ &lookup->request }, 1, NULL))
		*lookup->name = '\0';
}

bool lookup_take(char name[HOSTLIST_MAX_NAME + 1], struct host_addresses *found)
{
	for (struct lookup *lookup = lookups; lookup < lookups + MAX_LOOKUPS; lookup++) {
		int status = *lookup->name ? gai_error(&lookup->request) : EAI_INPROGRESS;

		if (status == EAI_INPROGRESS)
			continue;
		*found = take_addresses(status ? NULL : lookup->request.ar_result);
		memcpy(name, lookup->name, sizeof lookup->name);
		*lookup->name = '\0';
		return true;
	}
	return false;
}
