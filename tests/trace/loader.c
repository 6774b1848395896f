/* SPDX-License-Identifier: BSD-2-Clause */
/* Reaches libibverbs through dlopen(): once by a plug-in, once by dlsym() and once by dlvsym(). */
#include "check.h"

#include <dlfcn.h>

static const char *home_of(const void *function)
{
	Dl_info info;

	CHECK(function && dladdr(function, &info));
	return info.dli_fname;
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	void *plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
	void *verbs = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);

	CHECK(plugin && verbs && ((int (*)(void))dlsym(plugin, "plugin_run"))() == 0);
	((int (*)(void))dlsym(verbs, "ibv_is_fork_initialized"))();
	((int (*)(void))dlvsym(verbs, "ibv_is_fork_initialized", "IBVERBS_1.13"))();
	CHECK(!dlerror());
	CHECK(strstr(home_of(dlvsym(verbs, "ibv_open_device", "IBVERBS_1.0")), "libibverbs"));
	CHECK(!dlsym(verbs, "rdma_connect") && dlerror());
	/* The next after this program is the first that is preloaded, if the caller is still seen to be us.
	 */
	CHECK(dlsym(RTLD_NEXT, "dlsym") == dlsym(RTLD_DEFAULT, "dlsym"));
	return 0;
}
