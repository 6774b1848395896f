/* SPDX-License-Identifier: BSD-2-Clause */
/* Adds the network interfaces of the made-up sysfs tree to those that the C library reports. */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <glob.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define SHOWN __attribute__((visibility("default")))
#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))
static struct interface { struct ifaddrs entry; char name[16]; unsigned index; struct sockaddr_in address, mask; } all[64];
static unsigned count;
__attribute__((constructor)) static void load(void)
{
	char path[512], text[64]; glob_t found; int bits;
	snprintf(path, sizeof path, "%s/class/net/*", getenv("SYSFS_PATH"));
	if (glob(path, 0, NULL, &found)) return;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct interface *n = &all[count];
		snprintf(path, sizeof path, "%s/softnic_address", found.gl_pathv[i]);
		FILE *f = fopen(path, "r");
		if (!f) continue;
		fscanf(f, "%[^/]/%d", text, &bits), fclose(f);
		snprintf(path, sizeof path, "%s/ifindex", found.gl_pathv[i]);
		f = fopen(path, "r"), fscanf(f, "%u", &n->index), fclose(f);
		strcpy(n->name, strrchr(found.gl_pathv[i], '/') + 1);
		n->address = (struct sockaddr_in){ AF_INET, 0, { inet_addr(text) } };
		n->mask = (struct sockaddr_in){ AF_INET, 0, { htonl(~0U << (32 - bits)) } };
		n->entry = (struct ifaddrs){ count ? &n[-1].entry : NULL, n->name, IFF_UP | IFF_RUNNING, (void *)&n->address, (void *)&n->mask };
		count++;
	}
	globfree(&found);
}
SHOWN int getifaddrs(struct ifaddrs **list)
{
	if (NEXT(getifaddrs)(list)) return -1;
	while (*list) list = &(*list)->ifa_next;
	*list = count ? &all[count - 1].entry : NULL;
	return 0;
}
SHOWN unsigned if_nametoindex(const char *name)
{
	for (unsigned i = 0; i < count; i++) if (!strcmp(all[i].name, name)) return all[i].index;
	return strcmp(name, "ens2np0") ? NEXT(if_nametoindex)(name) : 1007;
}
SHOWN char *if_indextoname(unsigned index, char name[16])
{
	for (unsigned i = 0; i < count; i++) if (all[i].index == index) return strcpy(name, all[i].name);
	return NEXT(if_indextoname)(index, name);
}
