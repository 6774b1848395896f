/* SPDX-License-Identifier: BSD-2-Clause */
/* What a device, an operation or a kind of memory rules out, and why. */
#include "config/test_config.h"

static int check_device(const struct test_config *cfg, const struct dev_caps *caps, struct error *err)
{
	const struct settings *s = cfg->settings;

	if (!qp_type_carries(s->qp_type, cfg->op))
		return unsupported(err, "%s queue pairs cannot carry it", s->qp_type == QP_UC ? "UC" : "UD");
	if (s->qp_type != QP_RC && !caps->unreliable_types)
		return unsupported(err, "the device has only reliable connections");
	if (op_is_atomic(cfg->op) && !caps->atomics)
		return unsupported(err, "the device has no atomic operations");
	if (op_has_immediate(cfg->op) && !caps->immediates)
		return unsupported(err, "the device has no immediate data");
	if (s->qp_type == QP_UD && cfg->size_bytes > caps->datagram_bytes)
		return unsupported(err, "a datagram holds at most the MTU, %u bytes", caps->datagram_bytes);
	if (cfg->size_bytes > caps->max_message_bytes)
		return unsupported(err, "the device's largest message is %s",
				   show_bytes(caps->max_message_bytes).text);
	if (s->srq && !caps->max_shared_receives)
		return unsupported(err, "the device has no shared receive queues");
	if (cfg->queues > caps->max_queues)
		return unsupported(err, "the device allows %u queues", caps->max_queues);
	if (memory_is_gpu(s->memory) && !caps->reaches_gpus)
		return unsupported(err, "GPU memory needs a verbs device");
	return 0;
}

static int check_watching(const struct test_config *cfg, struct error *err)
{
	const struct settings *s = cfg->settings;
	const char *why = s->events ? "a plain write raises no event at its target"
			  : memory_is_gpu(s->memory)
				  ? "the processor cannot watch GPU memory for a plain write"
			  : s->working_set != UNSET || s->registrations != UNSET
				  ? "a plain write is watched for in one place"
				  : NULL;

	return why && config_watches(cfg) ? unsupported(err, "%s; use write-imm", why) : 0;
}

static int check_workload(const struct test_config *cfg, const struct dev_caps *caps, struct error *err)
{
	const struct settings *s = cfg->settings;
	uint32_t entries = cfg->op == OP_READ ? caps->max_read_entries : caps->max_entries;
	bool writes = !op_is_send(cfg->op) && !op_fetches(cfg->op);

	if (op_is_atomic(cfg->op) && (s->sge > 1 || s->mix.count))
		return unsupported(err, "an atomic operation is one piece of %d bytes", ATOMIC_BYTES);
	if (s->sge > MAX(entries, 1))
		return unsupported(err, "the device allows %u scatter entries", entries);
	if (s->sge > settings_least_bytes(s, cfg->size_bytes))
		return unsupported(err, "a message has fewer bytes than --sge has entries");
	if (cfg->open_loop && cfg->op == OP_WRITE && !cfg->acknowledged)
		return unsupported(err, "nothing here answers a plain write; use write-imm");
	if (cfg->verifies && writes && cfg->test == TEST_BW && (cfg->lossy || cfg->blank))
		return unsupported(
			err,
			"a stream of writes can be checked only on a reliable queue with immediate data");
	if (cfg->verifies && writes && cfg->lossy && s->working_set != UNSET)
		return unsupported(err, "after a loss, the target cannot tell where a write has landed");
	if (memory_is_gpu(s->memory) && cfg->foreign && s->cm && s->qp_type == QP_UD && cfg->sends &&
	    cfg->peer_sends)
		return unsupported(err,
				   "the processor cannot read the first datagram's header in GPU memory");
	return 0;
}

int config_check(const struct test_config *cfg, const struct dev_caps *caps, struct error *err)
{
	return check_device(cfg, caps, err) ?: check_watching(cfg, err) ?: check_workload(cfg, caps, err);
}
