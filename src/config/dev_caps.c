/* SPDX-License-Identifier: BSD-2-Clause */
/* What a device, an operation or a kind of memory rules out, and why. */
#include "config/test_config.h"

static int check_limits(const struct test_config *cfg, const struct dev_caps *caps, struct error *err)
{
	const struct settings *s = cfg->settings;
	uint32_t entries = cfg->op == OP_READ ? caps->max_read_entries : caps->max_entries;

	if (settings_qp(s)->datagram && cfg->size_bytes > caps->datagram_bytes)
		return unsupported(err, "a datagram holds at most the MTU, %u bytes", caps->datagram_bytes);
	if (cfg->size_bytes > caps->max_message_bytes)
		return unsupported(err, "the device's largest message is %s",
				   show_bytes(caps->max_message_bytes).text);
	if (cfg->queues > caps->max_queues)
		return unsupported(err, "the device allows %u QPs", caps->max_queues);
	if (s->sge > MAX(entries, 1))
		return unsupported(err, "the device allows %u scatter entries", entries);
	return 0;
}

/* clang-format off */
int config_check(const struct test_config *cfg, const struct dev_caps *caps, struct error *err)
{
	const struct settings *s = cfg->settings;
	const struct qp_type_info *qp = settings_qp(s);
	bool gpu = memory_is_gpu(s->memory), watches = config_watches(cfg);
	bool checks_writes = cfg->verifies && !op_is_send(cfg->op) && !op_fetches(cfg->op);
	const struct {
		bool applies;
		const char *why;
	} rules[] = {
		{ !qp->reliable && !caps->unreliable_types, "the device has only reliable connections" },
		{ op_is_atomic(cfg->op) && !caps->atomics, "the device has no atomic operations" },
		{ op_has_immediate(cfg->op) && !caps->immediates, "the device has no immediate data" },
		{ s->srq && !caps->max_shared_receives, "the device has no shared receive queues" },
		{ gpu && !caps->reaches_gpus, "GPU memory needs a verbs device" },

		{ watches && s->events, "a plain write raises no event at its target; use write-imm" },
		{ watches && gpu, "the CPU cannot watch GPU memory for a plain write; use write-imm" },
		{ watches && s->null_mr, "a plain write from a null MR has no byte to watch; use write-imm" },
		{ watches && (s->working_set != UNSET || s->registrations != UNSET),
		  "a plain write is watched for in one place; use write-imm" },

		{ op_is_atomic(cfg->op) && (s->sge > 1 || s->mix.count), "an atomic operation is one piece of 8 bytes" },
		{ s->sge > settings_least_bytes(s, cfg->size_bytes), "a message has fewer bytes than --sge has entries" },
		{ cfg->open_loop && cfg->op == OP_WRITE && !cfg->acknowledged,
		  "nothing here answers a plain write; use write-imm" },
		{ checks_writes && cfg->test == TEST_BW && (cfg->lossy || !qp->ordered || !caps->immediates),
		  "a stream of writes can be checked only on a reliable QP with immediate data" },
		{ checks_writes && cfg->lossy && s->working_set != UNSET,
		  "after a loss, the target cannot tell where a write has landed" },
		{ gpu && cfg->cm_anonymous && s->cm && qp->datagram && cfg->sends && cfg->peer_sends,
		  "the CPU cannot read the first datagram's header in GPU memory" },
	};

	if (!qp_type_carries(s->qp_type, cfg->op))
		return unsupported(err, "%s queue pairs cannot carry it", qp->label);
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		if (rules[i].applies)
			return unsupported(err, "%s", rules[i].why);
	return check_limits(cfg, caps, err);
}
/* clang-format on */
