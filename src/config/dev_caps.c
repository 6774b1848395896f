/* SPDX-License-Identifier: BSD-2-Clause */
/* What a device rules out, and why. */
#include "config/dev_caps.h"

#include "config/rules.h"

uint64_t dev_caps_largest(const struct dev_caps *caps, const struct settings *s, enum op op)
{
	if (!settings_qp(s)->datagram || !op_is_send(op))
		return caps->max_message_bytes;
	return settings_qp(s)->reliable ? caps->reliable_datagram_bytes
					: given_or(s->mtu, caps->datagram_bytes);
}

int dev_caps_check(const struct dev_caps *caps, const struct settings *s, enum op op, uint32_t size_bytes,
		   struct error *err)
{
	const struct qp_type_info *qp = settings_qp(s);
	uint32_t entries = op == OP_READ ? caps->max_read_entries : caps->max_entries;
	uint64_t largest_bytes = dev_caps_largest(caps, s, op);
	const struct config_rule rules[] = {
		{ !qp->reliable && !caps->unreliable_types, "the device has only reliable connections" },
		{ op_is_atomic(op) && !caps->atomics, "the device has no atomic operations" },
		{ op_has_immediate(op) && !caps->immediates, "the device has no immediate data" },
		{ caps->missing_ops >> op & 1,
		  "the device or its provider in rdma-core is too old for this operation" },
		{ s->unsolicited && op == OP_WRITE_IMM && !caps->unsolicited_writes,
		  "the device or its provider in rdma-core is too old for unsolicited writes" },
		{ s->srq && !caps->max_shared_receives, "the device has no shared receive queues" },
	};

	if (!qp_type_carries(s->qp_type, op))
		return unsupported(err, "%s queue pairs cannot carry it", qp->label);
	if (caps->missing_types >> s->qp_type & 1)
		return unsupported(err, "the device has no %s queue pairs", qp->label);
	if (config_rules_check(rules, ARRAY_SIZE(rules), "unsupported", err))
		return -1;
	if (given_or(s->mtu, 0) > caps->datagram_bytes)
		return unsupported(err, "the ports allow an MTU of %u", caps->datagram_bytes);
	if (qp->datagram && op_is_send(op) && size_bytes > largest_bytes)
		return unsupported(err, "a datagram holds at most the MTU, %u bytes",
				   (unsigned)largest_bytes);
	if (size_bytes > caps->max_message_bytes)
		return unsupported(err, "the device's largest message is %s",
				   show_bytes(caps->max_message_bytes).text);
	if (given_or(s->queues, s->threads) > caps->max_queues)
		return unsupported(err, "the device allows %u QPs", caps->max_queues);
	if (!op_is_atomic(op) && s->sge > MAX(entries, 1))
		return unsupported(err, "the device allows %u scatter entries", entries);
	return 0;
}
