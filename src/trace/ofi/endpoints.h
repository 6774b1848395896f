/* SPDX-License-Identifier: BSD-2-Clause */
/* The hooks for an endpoint's control calls. */
#pragma once

#include "trace/ofi/fids.h"

/* @parent is its domain, or its scalable endpoint. NULL if there is no memory. */
struct traced_fid *track_endpoint(struct fid_ep *ep, const struct traced_fid *parent,
				  const struct fi_tx_attr *tx, const struct fi_rx_attr *rx);

void track_passive_endpoint(struct fid_pep *pep);
