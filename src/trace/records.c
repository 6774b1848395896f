/* SPDX-License-Identifier: BSD-2-Clause */
/* The registries of the program's verbs objects. */
#include "trace/records.h"

struct object_registry traced_contexts, traced_qps, qps_by_number, traced_cqs, libfabric_pds;
