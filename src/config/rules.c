/* SPDX-License-Identifier: BSD-2-Clause */
/* The rules that span options. */
#include "config/rules.h"

int config_rules_check(const struct config_rule *rules, size_t count, const char *code, struct error *err)
{
	for (size_t i = 0; i < count; i++)
		if (rules[i].broken)
			return fail(err, code, NULL, "%s", rules[i].message);
	return 0;
}

static bool mix_is_lopsided(const struct list *mix)
{
	uint64_t total = 0, least = UINT16_MAX;

	for (unsigned i = 0; i < mix->count; i++) {
		total += WEIGHT_OF(mix->item[i]);
		least = MIN(least, WEIGHT_OF(mix->item[i]));
	}
	return total > least * 1000;
}

static bool names_one_family(const struct list *memory)
{
	for (unsigned i = 0; memory->count > 1 && i < memory->count; i++)
		if (!memory_is_gpu(memory->item[i]) || memory_is_nearest(memory->item[i]) ||
		    !memory_names[memory->item[i]] ||
		    memory_family(memory->item[i]) != memory_family(memory->item[0]))
			return false;
	return true;
}

static bool is_multicast(const struct in6_addr *ip)
{
	return ip_is_v4(ip) ? ip->s6_addr[12] >> 4 == 0xe : ip->s6_addr[0] == 0xff;
}

/* clang-format off */
#define NOT_WITH_CM(given, option) { s->cm && (given), option " cannot go with --cm, which chooses the path itself" }
#define NOT_WITH_RATE(given, option) { latency && scheduled && (given), "latency at a --rate cannot go with " option }

int settings_check(const struct settings *s, struct error *err)
{
	const struct qp_type_info *qp = settings_qp(s);
	uint64_t queues = given_or(s->queues, s->threads);
	bool signals = s->signal_every != UNSET, multicast = ip_is_set(&s->multicast);
	enum memory_kind ours = memory_family(settings_memory(s)), theirs = memory_family(settings_peer_memory(s)->item[0]);
	bool gpu = memory_is_gpu(ours) || memory_is_gpu(theirs), cuda = ours == MEMORY_CUDA || theirs == MEMORY_CUDA;
	const struct config_rule rules[] = {
		{ s->count != UNSET && s->time_ns != UNSET, "give --count or --time, not both" },
		{ s->bidir && s->reverse, "give --bidir or --reverse, not both" },
		{ s->threads > s->queues, "--threads is more than --queues" },
		{ s->mtu != UNSET && !powerof2(s->mtu), "--mtu must be 256, 512, 1024, 2048 or 4096" },
		{ s->credits && (!qp->reliable || !qp->ordered), "--credits needs --qp-type rc or xrc" },
		{ s->unsolicited && !qp->needs_efa, "--unsolicited-write needs --qp-type srd" },

		{ s->batch > s->depth, "--batch is more than --depth" },
		{ s->depth != UNSET && s->depth % s->batch, "--depth must be a multiple of --batch" },
		{ signals && s->signal_every > s->depth,
		  "--signal-every is more than --depth, so no completion would ever come" },
		{ signals && s->signal_every % s->batch && s->batch % s->signal_every,
		  "one of --batch and --signal-every must be a multiple of the other" },

		{ s->forever && (s->count != UNSET || s->time_ns != UNSET),
		  "--forever cannot go with --count or --time" },
		{ s->interval_ns != UNSET && s->bidir,
		  "--interval cannot go with --bidir, since one end cannot see the other's writes land" },
		{ s->registrations != UNSET && s->registrations % queues,
		  "--registrations must be a multiple of --queues, which is at least --threads" },
		{ s->sge > 1 && s->post_api == POST_WR,
		  "--sge posts through ibv_post_send, so it cannot go with --post-api wr" },
		{ s->srq && (s->verify || s->working_set != UNSET || s->registrations != UNSET),
		  "--srq cannot go with --verify, --working-set or --registrations, which place each QP's messages" },

		NOT_WITH_CM(s->load && s->load_sl != UNSET, "--load-sl"),
		{ !s->load && (s->load_tclass != UNSET || s->load_sl != UNSET),
		  "--load-tclass and --load-sl need --load" },
		{ settings_all_threads(s) > LIST_MAX,
		  "--load needs a thread of its own for each adapter, and --threads leaves too few" },

		{ s->mix.count && s->sizes.count, "give --size or --mix, not both" },
		{ s->mix.count && !qp->reliable,
		  "--mix needs --qp-type rc, xrc or srd, since the size of a lost message is not known" },
		{ mix_is_lopsided(&s->mix), "--mix: each weight must be at least a thousandth of all" },

		{ s->verify && (s->null_mr || s->payload_word != UNSET || s->mmap_path),
		  "--verify sends patterns of its own, so it cannot go with --null-mr, --payload or --mmap" },
		{ s->mr_per_qp && s->registrations != UNSET, "give --mr-per-qp or --registrations, not both" },
		{ !names_one_family(&s->memory) || !names_one_family(&s->peer_memory),
		  "a list in --memory or --peer-memory names GPUs of one kind, such as cuda:0,cuda:3" },
		{ s->dmabuf && !gpu, "--dmabuf needs a GPU in --memory or --peer-memory" },
		{ s->data_direct && !gpu, "--data-direct needs a GPU in --memory or --peer-memory" },
		{ (s->managed || s->pcie_mapping) && !cuda, "--managed and --pcie-mapping need CUDA memory" },
		{ s->managed && (!s->odp || s->dmabuf || s->pcie_mapping || s->data_direct),
		  "--managed needs --odp, and has no dma-buf" },
		{ s->mmap_offset && !s->mmap_path, "--mmap-offset needs --mmap" },
		{ s->mmap_path && ours != MEMORY_HOST, "give --mmap or --memory, not both" },
		{ s->mmap_path && s->threads > 1, "--mmap needs one thread and one adapter" },
		{ s->pkey_index && s->pkey != UNSET, "give --pkey or --pkey-index, not both" },
		{ multicast && !is_multicast(&s->multicast), "--multicast needs a group, such as ff0e::1 or 239.1.1.1" },
		{ multicast && (!qp->datagram || qp->reliable || queues > 1 || s->bidir),
		  "--multicast needs --qp-type ud, one QP and one direction" },

		NOT_WITH_CM(s->mtu != UNSET, "--mtu"),
		NOT_WITH_CM(s->pkey != UNSET, "--pkey"),
		NOT_WITH_CM(s->sl, "--sl"),
		NOT_WITH_CM(s->flow_labels.count, "--flow-label"),
		NOT_WITH_CM(s->pkey_index, "--pkey-index"),
		NOT_WITH_CM(s->hop_limit != DEFAULT_HOP_LIMIT, "--hop-limit"),
		NOT_WITH_CM(s->static_rate, "--static-rate"),
		NOT_WITH_CM(s->grh, "--grh"),
		NOT_WITH_CM(multicast, "--multicast"),
	};

	if (s->cm && !qp->cm_connects)
		return fail(err, "usage", NULL, "--cm cannot go with --qp-type %s", qp_type_names[s->qp_type]);
	return config_rules_check(rules, ARRAY_SIZE(rules), "usage", err);
}

int settings_check_flow(const struct settings *s, bool latency, bool scheduled, bool loaded,
			struct error *err)
{
	const struct config_rule rules[] = {
		{ s->pace != PACE_EVEN && !scheduled, "--pace needs --rate" },
		{ s->burst > 1 && (latency || !scheduled), "--burst needs bw and --rate" },
		{ loaded && !(latency && s->load), "a loaded flow needs lat and --load" },
		{ latency && (s->mix.count || s->batch > 1 || s->bidir), "--mix, --batch and --bidir are for bw" },
		{ latency && s->depth != UNSET && !scheduled,
		  "--depth needs --rate, without which latency is of one message at a time" },
		NOT_WITH_RATE(!settings_qp(s)->reliable, "an unreliable --qp-type"),
		NOT_WITH_RATE(!settings_qp(s)->ordered, "a --qp-type whose answers come in any order"),
		NOT_WITH_RATE(s->verify, "--verify"),
		NOT_WITH_RATE(s->events, "--events"),
		NOT_WITH_RATE(s->stamp_every != UNSET, "--stamp-every"),
		NOT_WITH_RATE(s->gap_ns, "--gap"),
	};

	return config_rules_check(rules, ARRAY_SIZE(rules), "usage", err);
}
/* clang-format on */
