/* SPDX-License-Identifier: BSD-2-Clause */
/* Pairs the rails of two hosts: the likeliest pair first, and each only if a probe crosses it. */
#include "measure/pairing.h"

#include "host/rail_list.h"
#include "measure/path_check.h"
#include "result/result.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>

/* A probe that fails takes a second. This many sort out eight separate subnets in any order. */
enum { SPARE_PROBES = 64 };

struct pairing {
	struct rail_list lists[2];
	bool tried[MAX_RAILS][MAX_RAILS];
	struct rail_state {
		bool paired, broken;
		unsigned failures;
		char why[400]; /* of the first */
	} rails[2][MAX_RAILS];
	unsigned failed_probes;
	struct error mismatch; /* why the first pair that could not be probed has no path */
};

json_t *path_for_peer(const struct path *path, json_t *message)
{
	return object_add(message, "{si ss? so}", "port", path->far_index, "provider",
			  device_provider(path->far.device), "peer", port_to_json(&path->near));
}

bool path_is_looped_back(const struct path *path)
{
	return path->same_machine && port_is_same(&path->near, &path->far) &&
	       path->near.lid == path->far.lid && ip_equal(&path->near.gid, &path->far.gid);
}

int path_try(struct session *s, const struct path *path, struct error *verdict, struct error *err)
{
	bool with_packets = !path_is_looped_back(path); /* a port reaches itself, so it only has to open */

	session_send(s, "try", path_for_peer(path, json_pack("{sb}", "packets", with_packets)));
	node_add_rail(&s->node, &s->plan.settings, &path->near, &path->far, &(struct neighbour){ 0 });
	return probe_reach(s, with_packets, verdict, err);
}

int path_between(struct path *path, const struct session *s, const struct port *near, const struct port *far,
		 struct error *err)
{
	struct port_name ours = port_name(near), theirs = port_name(far);
	struct settings named = s->plan.settings;

	named.device = ours.text;
	named.peer_device = theirs.text;
	return path_choose(path, &s->ours, &s->theirs, &named, err);
}

/* A subnet says more than a name, and a name more than a block of addresses or the order. */
static int likelihood(const struct pairing *p, unsigned near, unsigned far)
{
	const struct port *a = p->lists[END_NEAR].rails[near], *b = p->lists[END_FAR].rails[far];
	bool addressed = port_is_roce(a) || a->link == LINK_IWARP;
	int score = addressed && ip_shares_prefix(&a->address, &b->address, a->prefix_bits);

	score = 2 * score + port_is_same(a, b);
	score = 256 * score + (addressed && !score ? common_bits(&a->address, &b->address) : 0);
	return 2 * score + (near == far);
}

static bool is_free(const struct rail_state *rail)
{
	return !rail->paired && !rail->broken;
}

/* Returns false if no pair is left to try. */
static bool next_pair(const struct pairing *p, struct rail_pair *pair)
{
	int best = -1;

	for (unsigned near = 0; near < p->lists[END_NEAR].count; near++) {
		for (unsigned far = 0; far < p->lists[END_FAR].count; far++) {
			if (p->tried[near][far] || !is_free(&p->rails[END_NEAR][near]) ||
			    !is_free(&p->rails[END_FAR][far]) || likelihood(p, near, far) <= best)
				continue;
			best = likelihood(p, near, far);
			pair->numbers[END_NEAR] = near;
			pair->numbers[END_FAR] = far;
		}
	}
	return best >= 0;
}

/* Once each rail has failed with its likeliest partner, and one with all, the hosts are cut off. */
static bool may_probe(const struct pairing *p, const struct session *s)
{
	unsigned rails = MAX(p->lists[END_NEAR].count, p->lists[END_FAR].count);

	return p->failed_probes < 2 * rails + (s->pair_count ? SPARE_PROBES : 0);
}

static void note_failure(struct pairing *p, const struct rail_pair *pair, const struct error *verdict)
{
	p->failed_probes++;
	for (int end = END_NEAR; end <= END_FAR; end++) {
		struct rail_state *rail = &p->rails[end][pair->numbers[end]];
		const struct port *other = end == END_NEAR ? &pair->path.far : &pair->path.near;

		rail->broken = verdict->end == end;
		if (!rail->failures++)
			text_format(rail->why, sizeof rail->why, "with %s, %s", port_name(other).text,
				    verdict->message);
	}
}

static int try_pair(struct pairing *p, struct session *s, struct rail_pair *pair, struct error *err)
{
	unsigned near = pair->numbers[END_NEAR], far = pair->numbers[END_FAR];
	struct error verdict = { 0 };

	p->tried[near][far] = true;
	if (path_between(&pair->path, s, p->lists[END_NEAR].rails[near], p->lists[END_FAR].rails[far],
			 &verdict)) {
		error_adopt(error_is(&verdict, "usage") ? err : &p->mismatch, &verdict);
		return error_held(err) ? -1 : 0;
	}
	if (!path_is_looped_back(&pair->path) && path_try(s, &pair->path, &verdict, err))
		return -1;
	if (error_held(&verdict)) {
		note_failure(p, pair, &verdict);
		return 0;
	}
	p->rails[END_NEAR][near].paired = p->rails[END_FAR][far].paired = true;
	s->pairs[s->pair_count++] = *pair;
	return 0;
}

/* A host that paused for a second fails a probe too, so a rail is cut off only if it fails again. */
static int try_likeliest_again(struct pairing *p, struct session *s, struct error *err)
{
	struct rail_pair pair;

	memset(p->tried, false, sizeof p->tried);
	while (next_pair(p, &pair)) {
		if (try_pair(p, s, &pair, err))
			return -1;
		memset(p->tried[pair.numbers[END_NEAR]], true, sizeof *p->tried);
	}
	return 0;
}

/* Then the rail was tried only with other rails' counterparts, which proves nothing. */
static bool is_counterpart_down(const struct session *s, int end, const struct port *rail)
{
	for_each_port(port, end == END_NEAR ? &s->theirs : &s->ours)
		if (port_is_same(port, rail) && !port_is_active(port))
			return true;
	return false;
}

static void list_unpaired(const struct pairing *p, struct session *s, int end)
{
	for (unsigned i = 0; i < p->lists[end].count; i++) {
		const struct rail_state *rail = &p->rails[end][i];

		if (rail->paired)
			continue;
		struct unpaired_rail *entry = &s->unpaired[s->unpaired_count++];

		*entry = (struct unpaired_rail){ end, i, p->lists[end].rails[i] };
		bool faces_none = is_counterpart_down(s, end, entry->port);

		entry->cut_off = rail->failures && !faces_none;
		if (faces_none)
			TEXT_COPY(entry->why, "its counterpart is not active");
		else if (rail->failures)
			TEXT_COPY(entry->why, rail->why);
		else if (error_held(&p->mismatch))
			TEXT_COPY(entry->why, p->mismatch.message);
		else if (p->lists[!end].count == s->pair_count)
			text_format(entry->why, sizeof entry->why, "%s has only %u", probe_end_name(s, !end),
				    s->pair_count);
		else
			TEXT_COPY(entry->why, "the rails that were left could not be tried");
	}
}

/* The choice of a single port says best what a host lacks. */
static int fail_without_rails(const struct session *s, int end, struct error *err)
{
	struct settings open = s->plan.settings;
	struct path path;

	open.device = open.peer_device = NULL;
	open.judged = false;
	if (path_choose(&path, &s->ours, &s->theirs, &open, err))
		return -1;
	err->end = end;
	return fail(err, "no_device", "check 'ibv_devices' there", "%s has no RDMA adapter",
		    probe_end_name(s, end));
}

static int by_near_number(const void *a, const void *b)
{
	return (int)((const struct rail_pair *)a)->numbers[END_NEAR] -
	       (int)((const struct rail_pair *)b)->numbers[END_NEAR];
}

static int find_pairs(struct pairing *p, struct session *s, struct error *err)
{
	struct rail_pair pair;

	for (int end = END_NEAR; end <= END_FAR; end++) {
		rail_list_find(&p->lists[end], end == END_NEAR ? &s->ours : &s->theirs);
		if (!p->lists[end].count)
			return fail_without_rails(s, end, err);
	}
	while (may_probe(p, s) && next_pair(p, &pair))
		if (try_pair(p, s, &pair, err))
			return -1;
	if (s->pair_count && try_likeliest_again(p, s, err))
		return -1;
	qsort(s->pairs, s->pair_count, sizeof *s->pairs, by_near_number);
	list_unpaired(p, s, END_NEAR);
	list_unpaired(p, s, END_FAR);
	if (s->pair_count)
		return 0;
	if (!p->failed_probes)
		return error_adopt(err, &p->mismatch);
	s->supervisor.step = "choose_path";
	return fail(err, "no_path", "run 'rdmameter doctor' with that host",
		    "no rail of %s reaches one of %s: for %s %s", s->ours.host, s->theirs.host,
		    port_name(s->unpaired->port).text, s->unpaired->why);
}

int pairing_find(struct session *s, struct error *err)
{
	struct pairing *p = calloc(1, sizeof *p);

	if (!p)
		return fail_memory(err);
	int rc = find_pairs(p, s, err);

	free(p);
	return rc;
}

/* One cut leaves a rail over at each end, and is one finding. */
static bool is_one_cut(const struct session *s)
{
	const struct unpaired_rail *rails = s->unpaired;

	return s->unpaired_count == 2 && rails[0].end != rails[1].end && rails[0].cut_off && rails[1].cut_off;
}

static void report_unpaired(const struct session *s, const struct unpaired_rail *rail, json_t *result)
{
	const char *host = probe_end_name(s, rail->end), *other = probe_end_name(s, !rail->end);
	struct port_name name = port_name(rail->port);
	struct error what = { .end = rail->end };

	if (!rail->cut_off) {
		error_set(&what, "unpaired", "name the rails with --device and --peer-device",
			  "%s of %s was not measured, as no rail is left to face it: %s", name.text, host,
			  rail->why);
		result_not_judged(result, &what);
		return;
	}
	error_set(&what, "unreachable", "run 'rdmameter doctor' with that host",
		  "%s of %s reaches no free rail of %s: %s", name.text, host, other, rail->why);
	json_t *adapters = json_pack("[o]", port_for_finding(rail->port, host));

	if (is_one_cut(s))
		json_array_append_new(adapters, port_for_finding(s->unpaired[1].port, other));
	result_add_finding(result, &what,
			   json_pack("{s[ss] si s[s] so}", "hosts", host, other, "rail", rail->number,
				     "devices", name.text, "adapters", adapters));
}

static const char *fault_of(const struct port *port, const struct port *rail)
{
	if (*port->unusable)
		return "unusable";
	if (!port_is_active(port))
		return "port_down";
	return port->gbps < rail->gbps ? "below_line_rate" : "gid";
}

/*
 * A port that is built like the rails has most likely lost its link, or trained at a lower rate. But a slower
 * one may be the same card on another network, unless the other host has it as a rail.
 */
static void report_like_rails(const struct session *s, int end, const struct rail_list *list,
			      const struct port *port, json_t *result)
{
	const struct inventory *other = end == END_NEAR ? &s->theirs : &s->ours;
	bool is_fault = !port_is_active(port) || rail_list_has_counterpart(other, port);
	const char *host = probe_end_name(s, end);
	struct port_name name = port_name(port);
	struct error what = { .end = end };
	char reason[128];

	error_set(&what, fault_of(port, list->rails[0]),
		  "run 'rdmameter doctor' there; if it is no rail, name the rails with --device",
		  "%s of %s %s, and is otherwise like the rails of %g Gb/s", name.text, host,
		  rail_list_reason(list, port, reason, sizeof reason), list->rails[0]->gbps);
	if (is_fault && !*port->unusable && s->plan.settings.judged)
		result_add_finding(result, &what,
				   json_pack("{s[s] s[s] s[o]}", "hosts", host, "devices", name.text,
					     "adapters", port_for_finding(port, host)));
	else
		result_not_judged(result, &what);
}

static void report_whole_fabric(const struct session *s, int end, const struct rail_list *list,
				const struct port *port, json_t *result)
{
	struct error what = { .end = end };
	char reason[128];

	error_set(&what, "fabric_left_out",
		  "run 'rdmameter doctor' there; if the right ports were measured, name them with --device",
		  "the ports that were measured on %s, such as %s, may not be its fabric's: %s %s",
		  probe_end_name(s, end), port_name(list->rails[0]).text, port_name(port).text,
		  rail_list_reason(list, port, reason, sizeof reason));
	result_not_judged(result, &what);
}

static void report_left_out(const struct session *s, int end, json_t *result)
{
	const struct inventory *inventory = end == END_NEAR ? &s->ours : &s->theirs;
	const struct port *of_fabric = NULL;
	struct rail_list list;

	rail_list_find(&list, inventory);
	rail_list_warn(&list, inventory->host, end, result);
	for (unsigned i = 0; i < list.left_out_count; i++) {
		enum left_out_kind kind = rail_list_classify(&list, list.left_out[i], inventory);

		if (kind == LEFT_OUT_LIKE_RAILS)
			report_like_rails(s, end, &list, list.left_out[i], result);
		if (kind == LEFT_OUT_WHOLE_FABRIC && !of_fabric)
			of_fabric = list.left_out[i];
	}
	if (of_fabric)
		report_whole_fabric(s, end, &list, of_fabric, result);
}

void pairing_report(const struct session *s, json_t *result)
{
	report_left_out(s, END_NEAR, result);
	if (!path_is_looped_back(&s->pairs->path) || s->unpaired_count)
		report_left_out(s, END_FAR, result);
	for (unsigned i = 0; i < (is_one_cut(s) ? 1 : s->unpaired_count); i++)
		report_unpaired(s, &s->unpaired[i], result);
}
