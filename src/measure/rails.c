/* SPDX-License-Identifier: BSD-2-Clause */
/* How the two ends agree on their ports and CPUs, and open them. */
#include "measure/rails.h"

#include "host/machine.h"
#include "host/path.h"
#include "host/path_warnings.h"
#include "host/rail_list.h"
#include "measure/doctor.h"
#include "measure/pairing.h"
#include "measure/path_check.h"
#include "result/result.h"
#include "util/json.h"

#include <stdio.h>

static struct path_search search_for_plan(const struct session *s)
{
	struct path_search search = { &s->ours, &s->theirs, &s->plan.settings };

	search.connects = s->plan.trial_count && s->plan.trials[0].kind == TRIAL_CONNECT;
	search.needs_address = search.connects;
	for (unsigned i = 0; search.connects && i < s->plan.trial_count; i++) {
		enum method method = s->plan.trials[i].connect.method;

		if (method == METHOD_AUTO || method == METHOD_MANUAL)
			search.needs_address = false;
	}
	return search;
}

/*
 * Takes the best pair of ports that passes a probe. If none does, the best is taken all the same, and the
 * test's own failure says more than the probe could.
 */
static int find_path(struct session *s, struct path_search *search, struct path *path, struct error *err)
{
	if (path_search_next(search, path, err))
		return -1;
	if (!s->theirs.probes || !path_search_has_other(search, path))
		return 0;
	do {
		struct error verdict = { 0 };

		if (path_try(s, path, &verdict, err))
			return -1;
		if (!error_held(&verdict))
			return 0;
		path_search_fail(search, path, verdict.end, verdict.message);
	} while (search->failure_count < MAX_PROBES &&
		 path_search_next(search, path, &(struct error){ 0 }) == 0);
	search->failure_count = 0;
	return path_search_next(search, path, err);
}

static int choose_path(struct session *s, struct path *path, json_t *result, struct error *err)
{
	struct path_search search = search_for_plan(s);

	if (find_path(s, &search, path, err))
		return -1;
	path_search_warn(&search, path, result);
	doctor_add_failures(s, &search, path, json_object_get(result, "results"));
	s->fallback = path->fallback;
	/* With no flow to serve, it is best that software has connections. */
	if (path->fallback && !s->plan.flow_count) {
		TEXT_COPY(path->near.device, "fi:tcp");
		TEXT_COPY(path->far.device, "fi:tcp");
	}
	return 0;
}

/* Opens the rails that have been added, and adds what they say of themselves to @facts. */
static int open_node(struct session *s, json_t *facts, struct error *err)
{
	if (session_open_node(s, err))
		return -1;
	node_describe(&s->node, facts);
	return 0;
}

/* Or a faster port might be chosen that has no SRD. On a port that is named, a sweep's other types still run.
 */
static void prefer_efas(struct session *s)
{
	const struct settings *settings = &s->plan.settings;
	bool named = (settings->device || settings->peer_device || settings->interface) &&
		     !settings_names_all(settings);

	if (named || !inventory_has_efa(&s->ours) || !inventory_has_efa(&s->theirs))
		return;
	inventory_keep_efas(&s->ours);
	inventory_keep_efas(&s->theirs);
}

/* Fills in the session's pairs. */
static int choose_pairs(struct session *s, json_t *result, struct error *err)
{
	const struct settings *settings = &s->plan.settings;

	s->supervisor.step = "choose_path";
	if (settings_qp(settings)->needs_efa)
		prefer_efas(s);
	if (settings->all_rails && plan_is_doctors(&s->plan))
		return doctor_pair_rails(s, err);
	if (settings_names_all(settings)) {
		if (pairing_find(s, err))
			return -1;
		if (s->plan.flow_count)
			pairing_report(s, result);
		s->supervisor.step = "choose_path";
		return s->plan.flow_count ? plan_use_rails(&s->plan, s->pair_count, err) : 0;
	}
	s->pair_count = rails_named(settings);
	if (s->pair_count == 1)
		return choose_path(s, &s->pairs->path, result, err);
	for (unsigned i = 0; i < s->pair_count; i++) {
		s->pairs[i].numbers[END_NEAR] = s->pairs[i].numbers[END_FAR] = i;
		if (path_choose_rail(&s->pairs[i].path, i, &s->ours, &s->theirs, settings, err))
			return -1;
	}
	return 0;
}

static json_t *pair_for_peer(const struct rail_pair *pair)
{
	return path_for_peer(&pair->path, json_pack("{si}", "rail", pair->numbers[END_FAR]));
}

/* Chooses the CPUs, and tells the far end of them and of the ports. */
static void place_node(struct session *s, const struct rail_pair *pairs, unsigned count)
{
	const struct path *first = &pairs->path;
	struct neighbour neighbour = { 0 };
	json_t *more = json_array();

	for (unsigned i = 0; i < count; i++) {
		node_add_rail(&s->node, &s->plan.settings, &pairs[i].path.near, &pairs[i].path.far, NULL);
		s->node.rails[i].number = pairs[i].numbers[END_NEAR];
		if (i)
			json_array_append_new(more, pair_for_peer(&pairs[i]));
	}
	if (first->same_machine)
		neighbour.could_use = s->theirs.cpus;
	node_choose_cpus(&s->node, &neighbour);
	session_send(s, "path",
		     object_add(pair_for_peer(pairs), "{sb sb so so so*}", "agrees", true, "fallback",
				first->fallback, "more", more, "cpus",
				cpus_to_json(first->same_machine ? &s->node.cpus : &neighbour.uses), "plan",
				s->plan.settings.all_rails ? plan_for_peer(&s->plan) : NULL));
}

static void warn_of_shared_cpu(const struct plan *plan, json_t *result)
{
	bool swept = plan->grid.axes[AXIS_THREADS].count > 1;

	result_warn_of(
		result, "shared_cpu", "give each thread of each end a CPU of its own",
		"%stwo spinning threads share a CPU and take turns, so the figures include the scheduler",
		swept ? "in the rows with the most threads, " : "");
}

int rails_open(struct session *s, const struct rail_pair *pairs, unsigned count, json_t *ends, json_t *result,
	       struct error *err)
{
	struct list peer_cpus = { 0 };

	place_node(s, pairs, count);
	if (open_node(s, json_array_get(ends, END_NEAR), err))
		return -1;
	json_t *ready = session_receive(s, "ready", "open_device", err);

	if (!ready)
		return -1;
	json_object_update_new(json_array_get(ends, END_FAR), end_from_peer(json_object_get(ready, "end")));
	if (pairs->path.same_machine)
		cpus_from_json(&peer_cpus, json_object_get(ready, "cpus"));
	node_set_peer_cpus(&s->node, &peer_cpus);
	if ((s->node.crowded || flag_at(ready, "crowded")) && !s->plan.settings.events && s->plan.flow_count)
		warn_of_shared_cpu(&s->plan, result);
	bool mutual = flag_at(ready, "agrees");

	if (mutual)
		session_send(s, "ready", json_pack("{sO}", "end", json_array_get(ends, END_NEAR)));
	return node_agree(&s->node, json_object_get(ready, "end"), mutual, err);
}

/* A GPU too many would go untested. And if a port is down, each later rail would get its neighbour's GPU. */
static int check_gpu_list(const struct settings *settings, const struct list *gpus,
			  const struct inventory *host, struct error *err)
{
	struct rail_list list = { .count = rails_named(settings) };

	if (settings_names_all(settings))
		rail_list_find(&list, host);
	if (gpus->count <= MAX(list.count, 1))
		return 0;
	return fail(err, "gpu", "name one GPU for each adapter, or give --memory cuda or rocm",
		    "%u GPUs are named for %s, where the test has %u adapter%s", gpus->count, host->host,
		    list.count, list.count == 1 ? "" : "s");
}

int rails_choose(struct session *s, json_t *result, struct error *err)
{
	const struct settings *settings = &s->plan.settings;

	if (choose_pairs(s, result, err) || check_gpu_list(settings, &settings->memory, &s->ours, err) ||
	    check_gpu_list(settings, settings_peer_memory(settings), &s->theirs, err))
		return -1;
	return rails_open(s, s->pairs, s->pair_count, json_object_get(result, "ends"), result, err);
}

/* The client picks one of the ports that we offered, so it cannot name anything of its own. */
static int place_rail(struct session *s, json_t *path, const struct neighbour *neighbour, struct error *err)
{
	size_t index = (size_t)integer_at(path, "port");
	const char *provider = text_at(path, "provider");
	struct port port, peer;

	if (port_from_json(&peer, json_object_get(path, "peer"), err))
		return -1;
	if (index >= s->ours.port_count || (s->ours.ports[index].link == LINK_IP) != (*provider != '\0') ||
	    peer.link != s->ours.ports[index].link)
		return fail(err, "protocol", NULL, "the client chose a port that was not offered");
	port = s->ours.ports[index];
	if (*provider) {
		snprintf(port.device, sizeof port.device, "fi:%s", provider);
		if (settings_check_fabric(&s->plan.settings, TEXT_COPY(port.device, port.device), err))
			return -1;
	}
	bool fits = s->node.rail_count < MAX_RAILS;

	for_each_rail(rail, &s->node)
		fits &= (port.link == LINK_IP) == (rail->device.port.link == LINK_IP);
	if (!fits)
		return fail(err, "protocol", NULL,
			    "the client chose too many ports, or ports of both transports");
	node_add_rail(&s->node, &s->plan.settings, &port, &peer, neighbour);
	if (json_object_get(path, "rail"))
		s->node.rails[s->node.rail_count - 1].number = (uint64_t)integer_at(path, "rail") % MAX_RAILS;
	return 0;
}

static int place_rails(struct session *s, json_t *path, const struct limits *limits, struct error *err)
{
	const json_t *more = json_object_get(path, "more");
	struct neighbour neighbour = { 0 };

	if (s->plan.settings.all_rails &&
	    hello_read_plan(&s->plan, json_object_get(path, "plan"), limits, err))
		return -1;
	cpus_from_json(&neighbour.uses, json_object_get(path, "cpus"));
	for (size_t i = 0; i <= json_array_size(more); i++)
		if (place_rail(s, i ? json_array_get(more, i - 1) : path, NULL, err))
			return -1;
	node_choose_cpus(&s->node, &neighbour);
	s->fallback = *text_at(path, "provider") && flag_at(path, "fallback");
	node_set_peer_cpus(&s->node, &neighbour.uses);
	return 0;
}

/* Serves the client's probes, and returns its choice, or NULL. Pairing takes as many as its turn allows. */
static json_t *expect_path(struct session *s, json_t *first, struct error *err)
{
	for (unsigned probes = 0;; probes++, first = NULL) {
		bool may_probe = probes < MAX_PROBES || s->plan.settings.all_rails;
		json_t *message = first ?: session_receive(s, may_probe ? NULL : "path", "choose_path", err);

		if (!message || message_is(message, "path"))
			return message;
		if (!message_is(message, "try")) {
			error_set(err, "protocol", NULL, "%s sent '%.20s' where 'path' was due", s->peer,
				  text_at(message, "type"));
			return NULL;
		}
		if (place_rail(s, message, &(struct neighbour){ 0 }, err) ||
		    probe_reach(s, flag_at(message, "packets"), &(struct error){ 0 }, err))
			return NULL;
	}
}

int rails_accept(struct session *s, json_t *first, const struct limits *limits, struct error *err)
{
	json_t *path = expect_path(s, first, err);
	json_auto_t *facts = machine_to_json();

	if (!path || place_rails(s, path, limits, err) || open_node(s, facts, err))
		return -1;
	bool mutual = flag_at(path, "agrees") && s->node.rails->device.transport->agree;

	session_send(s, "ready",
		     json_pack("{sO so sb sb}", "end", facts, "cpus", cpus_to_json(&s->node.cpus), "crowded",
			       s->node.crowded, "agrees", mutual));
	if (!mutual)
		return 0;
	if (!session_receive(s, "ready", "open_device", err))
		return -1;
	return node_agree(&s->node, json_object_get(s->received, "end"), true, err);
}
