/* SPDX-License-Identifier: BSD-2-Clause */
/* Loads libfabric only when it is chosen: Debian's takes 200 ms to load, and installs signal handlers. */
#include "transport/plugin.h"

#include "transport/transport.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* cxi has no write with immediate data by default, because it costs all RMA its optimised MRs. */
void ofi_prepare(const struct plan *plan)
{
	for (unsigned i = 0; i < plan->flow_count; i++)
		if (plan->flows[i].op == OP_WRITE_IMM)
			setenv("FI_CXI_ENABLE_WRITEDATA", "1", 0);
}

const struct transport *ofi_load(struct error *err)
{
	/* Keeps libinfinipath, which libfabric may link, from turning a crash into exit 1 and a file. */
	setenv("IPATH_NO_BACKTRACE", "1", 0);
	/* An endpoint here has one peer; the default sizes queues beyond what some devices allow. */
	setenv("FI_UNIVERSE_SIZE", "16", 0);
	/* And rxm would post 4096 bounce buffers of 16 KiB for it, where it sends from only 128. */
	setenv("FI_OFI_RXM_MSG_RX_SIZE", "128", 0);

	void *plugin = dlopen("rdmameter-fabric.so", RTLD_NOW | RTLD_LOCAL);
	const struct transport *transport = plugin ? dlsym(plugin, "ofi_transport") : NULL;

	if (!transport)
		error_set(err, "no_libfabric", "install libfabric, and build rdmameter with it",
			  "cannot load the libfabric plug-in: %s", dlerror());
	else if (strcmp(transport->version, RDMAMETER_VERSION) != 0)
		error_set(err, "no_libfabric", "reinstall rdmameter",
			  "the libfabric plug-in is of version %.20s", transport->version);
	else
		return transport;
	return NULL;
}
