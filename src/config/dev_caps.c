/* SPDX-License-Identifier: BSD-2-Clause */
/* What a device, an operation or a kind of memory rules out, and why. */
#include "config/test_config.h"

static int check_device(const struct shape *shape, const struct abilities *can, struct error *err)
{
	const struct settings *s = shape->settings;

	if (!qp_type_carries(s->qp_type, shape->op))
		return unsupported(err, "%s queue pairs cannot carry it", s->qp_type == QP_UC ? "UC" : "UD");
	if (s->qp_type != QP_RC && !can->unreliable_types)
		return unsupported(err, "the device has only reliable connections");
	if (op_is_atomic(shape->op) && !can->atomics)
		return unsupported(err, "the device has no atomic operations");
	if (op_has_immediate(shape->op) && !can->immediates)
		return unsupported(err, "the device has no immediate data");
	if (s->qp_type == QP_UD && shape->size_bytes > can->datagram_bytes)
		return unsupported(err, "a datagram holds at most the MTU, %u bytes", can->datagram_bytes);
	if (shape->size_bytes > can->max_message_bytes)
		return unsupported(err, "the device's largest message is %s",
				   show_bytes(can->max_message_bytes).text);
	if (s->srq && !can->max_shared_receives)
		return unsupported(err, "the device has no shared receive queues");
	if (shape->queues > can->max_queues)
		return unsupported(err, "the device allows %u queues", can->max_queues);
	if (memory_is_gpu(s->memory) && !can->reaches_gpus)
		return unsupported(err, "GPU memory needs a verbs device");
	return 0;
}

static int check_watching(const struct shape *shape, struct error *err)
{
	const struct settings *s = shape->settings;
	const char *why = s->events ? "a plain write raises no event at its target"
			  : memory_is_gpu(s->memory)
				  ? "the processor cannot watch GPU memory for a plain write"
			  : s->working_set != UNSET || s->registrations != UNSET
				  ? "a plain write is watched for in one place"
				  : NULL;

	return why && shape_watches(shape) ? unsupported(err, "%s; use write-imm", why) : 0;
}

static int check_workload(const struct shape *shape, const struct abilities *can, struct error *err)
{
	const struct settings *s = shape->settings;
	uint32_t entries = shape->op == OP_READ ? can->max_read_entries : can->max_entries;
	bool writes = !op_is_send(shape->op) && !op_fetches(shape->op);

	if (op_is_atomic(shape->op) && (s->sge > 1 || s->mix.count))
		return unsupported(err, "an atomic operation is one piece of %d bytes", ATOMIC_BYTES);
	if (s->sge > MAX(entries, 1))
		return unsupported(err, "the device allows %u scatter entries", entries);
	if (s->sge > settings_least_bytes(s, shape->size_bytes))
		return unsupported(err, "a message has fewer bytes than --sge has entries");
	if (shape->open_loop && shape->op == OP_WRITE && !shape->acknowledged)
		return unsupported(err, "nothing here answers a plain write; use write-imm");
	if (shape->verifies && writes && shape->test == TEST_BW && (shape->lossy || shape->blank))
		return unsupported(
			err,
			"a stream of writes can be checked only on a reliable queue with immediate data");
	if (shape->verifies && writes && shape->lossy && s->working_set != UNSET)
		return unsupported(err, "after a loss, the target cannot tell where a write has landed");
	if (memory_is_gpu(s->memory) && shape->foreign && s->cm && s->qp_type == QP_UD && shape->sends &&
	    shape->peer_sends)
		return unsupported(err,
				   "the processor cannot read the first datagram's header in GPU memory");
	return 0;
}

int shape_check(const struct shape *shape, const struct abilities *can, struct error *err)
{
	return check_device(shape, can, err) ?: check_watching(shape, err) ?: check_workload(shape, can, err);
}
