/* SPDX-License-Identifier: BSD-2-Clause */
/* A located fault as a finding: its keys, its message and its remedy. */
#include "fabric/findings.h"

#include "result/result.h"
#include "util/text.h"

#include <string.h>

enum { MOST_NAMED = 4, SENTENCE_BYTES = 1000 };

struct sentence {
	char text[SENTENCE_BYTES];
};

#define say(sentence, ...) text_append((sentence)->text, SENTENCE_BYTES, __VA_ARGS__)

struct finding_writer {
	json_t *result;
	const struct evidence *evidence;
	const struct fabric *fabric;
	const char *measured;
};

static const json_t *end_at(const struct finding_writer *w, uint32_t end)
{
	return json_array_get(json_object_get(w->result, "ends"), end);
}

static const char *host_at(const struct finding_writer *w, uint32_t end)
{
	return text_at(end_at(w, end), "host");
}

static struct part suspect_of(const struct finding_writer *w, const struct located_fault *fault, uint32_t nth)
{
	return part_from_number(w->fabric, fault->suspects[nth]);
}

static json_t *part_to_json(const struct finding_writer *w, struct part part, bool dead)
{
	const struct topology *t = w->fabric->topology;

	if (part.kind == PART_END)
		return object_add(adapter_cable_to_json(t, w->fabric->ends[part.index].adapter),
				  "{ss s[s] s[i]}", "kind", dead ? "unreachable" : "slow", "hosts",
				  host_at(w, part.index), "ends", part.index);
	if (part.kind == PART_CABLE)
		return object_add(cable_to_json(t, part.index), "{ss}", "kind", "slow_cable");
	return json_pack("{ss s[s]}", "kind", "slow_switch", "switches", t->switches[part.index].name);
}

static void say_rail(const struct finding_writer *w, uint32_t end, struct sentence *out)
{
	const char *interface = text_at(end_at(w, end), "interface");

	if (w->fabric->rail_count > 1)
		say(out, " (%s, rail %u)", *interface ? interface : text_at(end_at(w, end), "device"),
		    w->fabric->ends[end].rail);
}

static void say_part(const struct finding_writer *w, struct part part, struct sentence *out)
{
	const struct topology *t = w->fabric->topology;

	if (part.kind == PART_CABLE) {
		say(out, "the %s from %s", t->logical ? "uplink" : "cable",
		    cable_name_of(t, part.index).text);
	} else if (part.kind == PART_SWITCH) {
		say(out, "switch %s", t->switches[part.index].name);
	} else {
		uint32_t adapter = w->fabric->ends[part.index].adapter, leaf = adapter_leaf(t, adapter);

		say(out, "%s", host_at(w, part.index));
		say_rail(w, part.index, out);
		if (leaf != NO_INDEX)
			say(out, " on %s", place_name_of(t, leaf, t->adapters[adapter].leaf_port).text);
	}
}

static void say_suspects(const struct finding_writer *w, const struct located_fault *fault,
			 struct sentence *out)
{
	for (uint32_t nth = 0; nth < MIN(fault->suspect_count, MOST_NAMED); nth++) {
		say(out, "%s", nth ? ", or " : "");
		say_part(w, suspect_of(w, fault, nth), out);
	}
	if (fault->suspect_count > MOST_NAMED)
		say(out, ", or one of %u more", fault->suspect_count - MOST_NAMED);
}

static void say_score(const struct finding_writer *w, float score, struct sentence *out)
{
	if (!score)
		say(out, " failed");
	else if (w->evidence->kind == SCORE_BANDWIDTH)
		say(out, " had %.0f%% of a healthy link's bandwidth", 100 * score);
	else if (w->evidence->kind == SCORE_LATENCY)
		say(out, " had %.1f times a healthy link's latency", 1 / score);
	else
		say(out, " had loss or delay");
	say(out, " (%s)", w->measured);
}

static void say_direction(const struct finding_writer *w, const struct located_fault *fault,
			  struct sentence *out)
{
	const struct topology *t = w->fabric->topology;
	struct part part = suspect_of(w, fault, 0);

	if (fault->multipath || fault->suspect_count > 1 || fault->ways[0] == fault->ways[1] || !fault->score)
		return;
	if (part.kind == PART_END)
		say(out, fault->ways[0] ? " when it sends" : " when it receives");
	if (part.kind == PART_CABLE)
		say(out, " when %s sends", t->switches[t->ports[2 * part.index + fault->ways[1]].owner].name);
}

/* A leaf itself is on all of its hosts' paths, so what spoils only some of them is an uplink. */
static bool is_some_uplink(const struct finding_writer *w, const struct located_fault *fault)
{
	return fault->multipath && fault->suspect_count == 1 &&
	       w->fabric->topology->switches[suspect_of(w, fault, 0).index].tier == 1;
}

static struct sentence message_of(const struct finding_writer *w, const struct located_fault *fault)
{
	struct sentence out = { "" };

	if (is_some_uplink(w, fault))
		say(&out, "an uplink of ");
	say_suspects(w, fault, &out);
	if (fault->multipath && !is_some_uplink(w, fault))
		say(&out, ", or one of %s cables,", fault->suspect_count > 1 ? "their" : "its");
	else if (fault->suspect_count > 1)
		say(&out, ",");
	say(&out, " is %s", fault->score ? "slow" : "dead");
	say_direction(w, fault, &out);
	say(&out, ": %zu %s %s it", fault->links, fault->links == 1 ? "link" : "links",
	    fault->multipath ? "that may cross" : "through");
	say_score(w, fault->score, &out);
	if (w->fabric->topology->logical && w->fabric->rail_count > 1)
		say(&out, ", on rail %u", fault->rail);
	return out;
}

static struct sentence remedy_of(const struct finding_writer *w, const struct located_fault *fault)
{
	static const char *const remedies[] = {
		[PART_END] = "check its cable, its switch port and its PCIe slot",
		[PART_CABLE] = "read the error counters of both ports, and then clean or replace the cable",
		[PART_SWITCH] = "look at the switch's log, temperature and firmware",
	};
	struct sentence out = { "" };

	if (fault->multipath) {
		say(&out,
		    "the links' paths are not known, so read the error counters of those switches' ports");
	} else if (fault->pair_count) {
		say(&out, "to %s, measure alone", fault->confirmed ? "tell which" : "confirm it");
		for (uint32_t i = 0; i < MIN(fault->pair_count, MOST_NAMED); i++) {
			say(&out, "%s %s to %s", i ? "," : "", host_at(w, fault->pairs[i].from),
			    host_at(w, fault->pairs[i].to));
			say_rail(w, fault->pairs[i].from, &out);
		}
	} else if (fault->suspect_count > 1) {
		say(&out,
		    "no pair of these hosts tells them apart, so read the error counters of their ports");
	} else {
		say(&out, "%s", remedies[suspect_of(w, fault, 0).kind]);
	}
	return out;
}

static json_t *pairs_to_json(const struct finding_writer *w, const struct located_fault *fault)
{
	json_t *pairs = json_array();

	for (const struct end_pair *pair = fault->pairs; pair < fault->pairs + fault->pair_count; pair++)
		json_array_append_new(pairs, json_pack("{ss ss si}", "from", host_at(w, pair->from), "to",
						       host_at(w, pair->to), "rail",
						       w->fabric->ends[pair->from].rail));
	return pairs;
}

static json_t *fault_to_json(const struct finding_writer *w, const struct located_fault *fault)
{
	json_t *finding = json_pack("{ss s[] s[]}", "kind", "", "hosts", "ends"), *others = json_array();

	json_object_update_new(finding, part_to_json(w, suspect_of(w, fault, 0), !fault->score));
	if (is_some_uplink(w, fault))
		object_add(finding, "{ss s[n]}", "kind", "slow_cable", "ports");
	for (uint32_t nth = 1; nth < fault->suspect_count; nth++)
		json_array_append_new(others, part_to_json(w, suspect_of(w, fault, nth), !fault->score));
	object_add(finding, "{si so so sb so sI sb so so}", "rail", fault->rail, "message",
		   text_to_json(message_of(w, fault).text), "remedy", text_to_json(remedy_of(w, fault).text),
		   "dead", !fault->score, "share", figure(fault->score), "links", (json_int_t)fault->links,
		   "exact", !fault->multipath && fault->suspect_count == 1, "alternatives", others,
		   "deciding_pairs", pairs_to_json(w, fault));
	return finding;
}

static bool agree_on(const json_t *a, const json_t *b, const char *key)
{
	const json_t *one = json_object_get(a, key), *other = json_object_get(b, key);

	return json_equal(one, other) || (!one && !other);
}

/* The run, or an earlier test, may have named it already. A host's finding then learns its switch and port.
 */
static void add_finding(const struct finding_writer *w, json_t *finding)
{
	json_t *findings = json_object_get(w->result, "findings"), *old;
	bool of_hosts = json_array_size(json_object_get(finding, "ends"));
	size_t i;

	json_array_foreach(findings, i, old) {
		if (!agree_on(old, finding, "kind") || !agree_on(old, finding, "ends"))
			continue;
		if (of_hosts || (agree_on(old, finding, "switches") && agree_on(old, finding, "ports") &&
				 (!w->fabric->topology->logical || agree_on(old, finding, "rail")))) {
			json_object_update_new(old, json_pack("{sO* sO*}", "switches",
							      json_object_get(finding, "switches"), "ports",
							      json_object_get(finding, "ports")));
			json_decref(finding);
			return;
		}
	}
	json_array_append_new(findings, finding);
}

static void report_unconfirmed(const struct finding_writer *w, const struct located_fault *first,
			       uint32_t count)
{
	struct sentence names = { "" };
	struct error what = { 0 };

	say_suspects(w, first, &names);
	error_set(&what, "unconfirmed", remedy_of(w, first).text,
		  "parts whose links were all slow together, and not measured alone: %u, such as %s (%s)",
		  count, names.text, w->measured);
	result_not_judged(w->result, &what);
}

void location_to_result(json_t *result, const struct evidence *e, const struct location *location,
			const char *measured)
{
	const struct finding_writer w = { result, e, e->fabric, measured };
	const struct located_fault *first_unconfirmed = NULL;
	uint32_t unconfirmed = 0;

	for (const struct located_fault *fault = location->faults; fault < location->faults + location->count;
	     fault++) {
		if (fault->confirmed)
			add_finding(&w, fault_to_json(&w, fault));
		else if (!unconfirmed++)
			first_unconfirmed = fault;
	}
	if (unconfirmed)
		report_unconfirmed(&w, first_unconfirmed, unconfirmed);
	if (location->routes_ignored)
		result_warn_of(result, "routes_ignored",
			       "save the routes again, or leave them out if routing is adaptive",
			       "the bad links do not follow the given routes, so only the topology was used");
}

void pair_to_result(json_t *result, const struct evidence *e, const struct measured_link *link,
		    const char *measured)
{
	const struct finding_writer w = { result, e, e->fabric, measured };
	uint32_t one = MIN(link->from, link->to), other = MAX(link->from, link->to);
	struct sentence message = { "" };

	say(&message, "%s and %s", host_at(&w, one), host_at(&w, other));
	say_rail(&w, one, &message);
	say(&message, " %s: their link",
	    link->score ? "are slow only with each other" : "cannot reach each other");
	say_score(&w, link->score, &message);
	add_finding(&w,
		    json_pack("{ss s[ss] s[ii] si so ss}", "kind", link->score ? "slow_pair" : "unreachable",
			      "hosts", host_at(&w, one), host_at(&w, other), "ends", one, other, "rail",
			      e->fabric->ends[one].rail, "message", text_to_json(message.text), "remedy",
			      "'rdmameter doctor' from one host to the other tells more"));
}
