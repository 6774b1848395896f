/* SPDX-License-Identifier: BSD-2-Clause */
/* Adds the interfaces of the made-up sysfs tree to those that the C library lists. Nothing can bind to them.
 */
#include "softnic.h"

#include <arpa/inet.h>
#include <glob.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_INTERFACES = 64 };

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static struct interface {
	struct ifaddrs entry;
	char name[IF_NAMESIZE];
	unsigned index;
	union address address, netmask;
} interfaces[MAX_INTERFACES];
static unsigned count;

static bool read_address(union address *address, const char *folder, const char *file)
{
	char text[INET6_ADDRSTRLEN + 1];

	if (!sysfs_text(text, sizeof text, "%s/softnic/%s", folder, file))
		return false;
	address->any.sa_family = strchr(text, ':') ? AF_INET6 : AF_INET;
	if (address->any.sa_family == AF_INET6)
		return inet_pton(AF_INET6, text, &address->v6.sin6_addr) == 1;
	return inet_pton(AF_INET, text, &address->v4.sin_addr) == 1;
}

static void add(const char *folder)
{
	struct interface *interface = &interfaces[count];

	if (!read_address(&interface->address, folder, "address") ||
	    !read_address(&interface->netmask, folder, "netmask"))
		return;
	snprintf(interface->name, sizeof interface->name, "%s", basename(folder));
	interface->index = sysfs_number(0, "%s/ifindex", folder);
	interface->entry = (struct ifaddrs){
		.ifa_name = interface->name,
		.ifa_flags = IFF_UP | IFF_RUNNING,
		.ifa_addr = &interface->address.any,
		.ifa_netmask = &interface->netmask.any,
	};
	if (count++)
		interface[-1].entry.ifa_next = &interface->entry;
}

__attribute__((constructor)) static void load(void)
{
	char pattern[PATH_MAX];
	glob_t found;

	snprintf(pattern, sizeof pattern, "%s/class/net/*", getenv("SYSFS_PATH") ?: "/sys");
	if (glob(pattern, 0, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc && count < MAX_INTERFACES; i++)
		add(found.gl_pathv[i]);
	globfree(&found);
}

/* The C library's list is one allocation, so freeifaddrs() leaves ours alone. */
EXPORT int getifaddrs(struct ifaddrs **list)
{
	if (NEXT(getifaddrs)(list))
		return -1;
	while (*list)
		list = &(*list)->ifa_next;
	*list = count ? &interfaces->entry : NULL;
	return 0;
}

EXPORT unsigned if_nametoindex(const char *name)
{
	for (unsigned i = 0; i < count; i++)
		if (strcmp(interfaces[i].name, name) == 0)
			return interfaces[i].index;
	return NEXT(if_nametoindex)(name);
}

EXPORT char *if_indextoname(unsigned index, char name[IF_NAMESIZE])
{
	for (unsigned i = 0; i < count; i++)
		if (interfaces[i].index == index)
			return memcpy(name, interfaces[i].name, IF_NAMESIZE);
	return NEXT(if_indextoname)(index, name);
}
