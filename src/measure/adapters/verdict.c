/* SPDX-License-Identifier: BSD-2-Clause */
/* Names the rails that are slow alone, those that are slow only together, and what the latter share. */
#include "measure/adapters/verdict.h"

#include "host/map.h"
#include "measure/pairing.h"
#include "measure/path_verdict.h"
#include "result/result.h"
#include "util/text.h"

#include <math.h>
#include <string.h>

#define LEAST_OF_PEERS 0.9
#define LEAST_OF_LINE 0.8 /* headers take up to 10%, and a link or slot of the next size down takes 37% */
#define LEAST_OF_ALONE 0.85
/* Two more tiers of switches can double a sound rail's latency. */
#define MOST_LATENCY_OF_PEERS 3
#define LEAST_EXTRA_LATENCY_NS 2000

/* A set of rails has a bit for each of the session's pairs. */
_Static_assert(MAX_RAILS <= 64, "a set of rails is one word");
#define RAIL(index) (1ULL << (index))
#define for_each_in(i, set)                                                                                  \
	for (unsigned i = 0; i < MAX_RAILS; i++)                                                             \
		if ((set)&RAIL(i))

struct names {
	char text[900];
};

static const struct port *port_of(const struct adapters_figures *f, unsigned rail, int end)
{
	const struct path *path = &f->session->pairs[rail].path;

	return end == END_NEAR ? &path->near : &path->far;
}

static bool is_looped_back(const struct adapters_figures *f, unsigned rail)
{
	return path_is_looped_back(&f->session->pairs[rail].path);
}

static struct names names_of(const struct adapters_figures *f, uint64_t set, int end)
{
	struct names names = { "" };

	for_each_in(i, set) {
		const char *before = set >> i == 1 ? " and " : ", ";

		text_append(names.text, sizeof names.text, "%s%s", *names.text ? before : "",
			    port_name(port_of(f, i, end)).text);
	}
	return names;
}

static json_t *devices_of(const struct adapters_figures *f, uint64_t set, int end)
{
	json_t *devices = json_array();

	for_each_in(i, set)
		json_array_append_new(devices, text_to_json(port_name(port_of(f, i, end)).text));
	return devices;
}

static void add_ports(json_t *adapters, const struct adapters_figures *f, uint64_t set, int end)
{
	for_each_in(i, set)
		json_array_append_new(adapters,
				      port_for_finding(port_of(f, i, end), probe_end_name(f->session, end)));
}

/* The keys that say whom a finding is about. */
static json_t *subject(const struct adapters_figures *f, uint64_t near, uint64_t far)
{
	const struct session *s = f->session;
	unsigned first = __builtin_ctzll(near);
	json_t *adapters = json_array();

	add_ports(adapters, f, near, END_NEAR);
	if (near != far || !is_looped_back(f, first))
		add_ports(adapters, f, far, END_FAR);
	return json_pack("{s[ss*] si so so so}", "hosts", s->ours.host,
			 is_looped_back(f, first) ? NULL : s->theirs.host, "rail",
			 s->pairs[first].numbers[END_NEAR], "devices", devices_of(f, near, END_NEAR),
			 "peer_devices", devices_of(f, far, END_FAR), "adapters", adapters);
}

static double mean_gbps(const struct rail_figure *figures, uint64_t set)
{
	double sum = 0;

	for_each_in(i, set)
		sum += figures[i].gbps;
	return sum / __builtin_popcountll(set);
}

/* The median of the rails that have its line rate; of two, the faster. */
static double peers_gbps(const struct adapters_figures *f, unsigned rail)
{
	double median = 0;

	for (unsigned i = 0; i < f->session->pair_count; i++) {
		int balance = 0;

		for (unsigned j = 0; j < f->session->pair_count; j++)
			if (f->alone[j].line_gbps == f->alone[rail].line_gbps)
				balance += f->alone[j].gbps >= f->alone[i].gbps ? 1 : -1;
		if (balance >= 0 && f->alone[i].line_gbps == f->alone[rail].line_gbps)
			median = MAX(median, f->alone[i].gbps);
	}
	return median;
}

static double best_peer_gbps(const struct adapters_figures *f, unsigned rail)
{
	double best = 0;

	for (unsigned i = 0; i < f->session->pair_count; i++)
		if (f->alone[i].line_gbps == f->alone[rail].line_gbps)
			best = MAX(best, f->alone[i].gbps);
	return best;
}

/* A starved figure is held to the best, or it could lower the median to that of a slow rail. */
double least_alone(const struct adapters_figures *f, unsigned rail)
{
	double of_peers =
		LEAST_OF_PEERS * (f->alone[rail].trusted ? peers_gbps(f, rail) : best_peer_gbps(f, rail));

	return MAX(of_peers, LEAST_OF_LINE * f->alone[rail].line_gbps);
}

/* Rails that have a port in common each have less of its line rate. */
double least_together(const struct adapters_figures *f, unsigned rail)
{
	double line_gbps = f->together[rail].line_gbps, gbps = f->alone[rail].gbps;

	if (line_gbps && line_gbps < f->alone[rail].line_gbps)
		gbps = MIN(gbps, line_gbps);
	return LEAST_OF_ALONE * gbps;
}

double least_across(const struct adapters_figures *f, unsigned near, unsigned far)
{
	return LEAST_OF_ALONE * MIN(f->alone[near].gbps, f->alone[far].gbps);
}

static void doubt(const struct adapters_figures *f, const char *names, const char *how)
{
	struct error what = { 0 };

	error_set(&what, "starved", "measure when the host is idle and has a free CPU for each adapter",
		  "%s %s: the figure is missing, or fell short while our threads lacked CPU time", names,
		  how);
	result_not_judged(f->result, &what);
}

static void add_slow_rail(const struct adapters_figures *f, unsigned rail)
{
	const char *to =
		FORMAT(" to %s of %s", port_name(port_of(f, rail, END_FAR)).text, f->session->theirs.host);
	struct error what = { 0 };

	error_set(&what, "slow_rail",
		  is_looped_back(f, rail)
			  ? "run 'rdmameter doctor', which checks its PCIe link and settings"
			  : "run 'rdmameter adapters' on each host; if both pass, check the cables",
		  "%s%s is slow alone: %s, where the others give %s",
		  port_name(port_of(f, rail, END_NEAR)).text, is_looped_back(f, rail) ? "" : to,
		  show_bit_rate(f->alone[rail].gbps).text, show_bit_rate(peers_gbps(f, rail)).text);
	result_add_finding(f->result, &what, subject(f, RAIL(rail), RAIL(rail)));
}

static void add_below_line(const struct adapters_figures *f, uint64_t set)
{
	struct error what = { 0 };
	double share = 0;

	for_each_in(i, set)
		share = MAX(share, f->alone[i].gbps / f->alone[i].line_gbps);
	error_set(&what, "below_line_rate", "run 'rdmameter doctor', which checks PCIe, ACS and the IOMMU",
		  "even alone, %s reached at most %.1f%% of the line rate", names_of(f, set, END_NEAR).text,
		  100 * share);
	result_add_finding(f->result, &what, subject(f, set, set));
}

static void doubt_line_rate(const struct adapters_figures *f, uint64_t set)
{
	struct error what = { 0 };

	error_set(&what, "no_line_rate", "compare the figures with the adapter's data sheet",
		  "the line rate of %s is not known", names_of(f, set, END_NEAR).text);
	result_not_judged(f->result, &what);
}

void judge_alone(const struct adapters_figures *f)
{
	uint64_t below_line = 0, doubtful = 0, without_line = 0;

	for (unsigned i = 0; i < f->session->pair_count; i++) {
		const struct rail_figure *figure = &f->alone[i];

		if (figure_is_fault(figure, LEAST_OF_PEERS * peers_gbps(f, i)))
			add_slow_rail(f, i);
		else if (figure_is_fault(figure, least_alone(f, i)))
			below_line |= RAIL(i);
		else if (figure_is_short(figure, least_alone(f, i)))
			doubtful |= RAIL(i);
		else if (!figure->line_gbps)
			without_line |= RAIL(i);
	}
	if (below_line)
		add_below_line(f, below_line);
	if (doubtful)
		doubt(f, names_of(f, doubtful, END_NEAR).text, "alone");
	if (without_line)
		doubt_line_rate(f, without_line);
}

/* The median of the rails; of two, the lower. */
static double peers_latency_ns(const struct adapters_figures *f)
{
	double median = INFINITY;

	for (unsigned i = 0; i < f->session->pair_count; i++) {
		unsigned as_low = 0;

		for (unsigned j = 0; j < f->session->pair_count; j++)
			as_low += f->latency[j].ns <= f->latency[i].ns;
		if (2 * as_low >= f->session->pair_count && f->latency[i].ns)
			median = MIN(median, f->latency[i].ns);
	}
	return median;
}

bool latency_is_high(const struct adapters_figures *f, unsigned rail)
{
	double usual_ns = peers_latency_ns(f);

	return f->latency[rail].ns > MAX(MOST_LATENCY_OF_PEERS * usual_ns, usual_ns + LEAST_EXTRA_LATENCY_NS);
}

static void add_high_latency(const struct adapters_figures *f, unsigned rail)
{
	struct error what = { 0 };

	error_set(&what, "high_latency", "run 'rdmameter doctor', and look for other traffic on that rail",
		  "%s has a latency of %s, where the others have %s",
		  port_name(port_of(f, rail, END_NEAR)).text, show_ns(f->latency[rail].ns).text,
		  show_ns(peers_latency_ns(f)).text);
	result_add_finding(f->result, &what, subject(f, RAIL(rail), RAIL(rail)));
}

void judge_latency(const struct adapters_figures *f)
{
	uint64_t doubtful = 0;

	for (unsigned i = 0; i < f->session->pair_count; i++) {
		if (!latency_is_high(f, i))
			continue;
		if (f->latency[i].trusted >= ATTEMPTS_TO_FAULT)
			add_high_latency(f, i);
		else
			doubtful |= RAIL(i);
	}
	if (doubtful)
		doubt(f, names_of(f, doubtful, END_NEAR).text, "in latency");
}

/* A part of one host's PCIe tree, and the rails below it. */
struct shared_part {
	char name[48];
	uint64_t below;
};

static struct device_facts facts_of(const struct adapters_figures *f, unsigned rail, int end)
{
	return device_facts_of_rail(json_array_get(json_object_get(f->result, "ends"), end), rail);
}

static uint64_t rails_below(const struct adapters_figures *f, const char *name, int end)
{
	uint64_t set = 0;

	for (unsigned i = 0; i < f->session->pair_count; i++)
		if (strstr(FORMAT(", %s,", facts_of(f, i, end).above), FORMAT(", %s,", name)))
			set |= RAIL(i);
	return set;
}

/* Lists what is above @rail, from the nearest, and returns how many parts that is. */
static unsigned list_above(const struct adapters_figures *f, unsigned rail, int end,
			   struct shared_part *parts)
{
	struct device_facts facts = facts_of(f, rail, end);
	char *rest = facts.above;
	unsigned count = 0;

	for (char *name; count < MAX_ABOVE && (name = strsep(&rest, ",")) && *name; count++) {
		TEXT_COPY(parts[count].name, text_strip(name, ""));
		parts[count].below = rails_below(f, parts[count].name, end);
	}
	return count;
}

/* The most rails, @rail among them, that are below one part with no rail that is not @slow. */
static uint64_t group_of(const struct adapters_figures *f, unsigned rail, uint64_t slow)
{
	uint64_t group = RAIL(rail);

	for (int end = END_NEAR; end <= END_FAR; end++) {
		struct shared_part parts[MAX_ABOVE];
		unsigned count = list_above(f, rail, end, parts);

		for (unsigned i = 0; i < count; i++)
			if (!(parts[i].below & ~slow) &&
			    __builtin_popcountll(parts[i].below) > __builtin_popcountll(group))
				group = parts[i].below;
	}
	return group;
}

/* It has no name if there is none. */
static struct shared_part nearest_shared(const struct adapters_figures *f, uint64_t group, int end)
{
	struct shared_part parts[MAX_ABOVE];
	unsigned count = list_above(f, __builtin_ctzll(group), end, parts);

	for (unsigned i = 0; i < count; i++)
		if (!(group & ~parts[i].below))
			return parts[i];
	return (struct shared_part){ "", UINT64_MAX };
}

/* The host at which the group shares its part with the fewest others is named; or both, if they are alike. */
static struct names shared_by(const struct adapters_figures *f, uint64_t group)
{
	struct shared_part parts[] = { nearest_shared(f, group, END_NEAR),
				       nearest_shared(f, group, END_FAR) };
	int last = is_looped_back(f, __builtin_ctzll(group)) ? END_NEAR : END_FAR;
	struct names shared = { "" };

	for (int end = END_NEAR; end <= last; end++)
		if (*parts[end].name &&
		    __builtin_popcountll(parts[end].below) <= __builtin_popcountll(parts[!end].below))
			text_append(shared.text, sizeof shared.text, "%s%s of %s",
				    *shared.text ? " and " : "", parts[end].name,
				    probe_end_name(f->session, end));
	return shared;
}

/* What is shared is told by the whole @group, of which only those that are @proved slow are blamed. */
static void add_slow_group(const struct adapters_figures *f, uint64_t group, uint64_t proved)
{
	struct names shared = powerof2(group) ? (struct names){ "" } : shared_by(f, group);
	uint64_t set = group & proved;
	bool several = !powerof2(set);
	struct error what = { 0 };

	error_set(&what, "slow_group",
		  *shared.text ? "check the link above what they share with 'rdmameter doctor'"
			       : "check the host's memory bandwidth, and the switches' uplinks",
		  "%s %s slow only when all run together: %s%s, against %s alone",
		  names_of(f, set, END_NEAR).text, several ? "are" : "is",
		  show_bit_rate(mean_gbps(f->together, set)).text, several ? " each" : "",
		  show_bit_rate(mean_gbps(f->alone, set)).text);
	if (*shared.text)
		text_append(what.message, sizeof what.message, "; %s share %s",
			    set == group ? "they" : names_of(f, group, END_NEAR).text, shared.text);
	result_add_finding(f->result, &what,
			   object_add(subject(f, set, set), "{so}", "shared", text_to_json(shared.text)));
}

void judge_together(const struct adapters_figures *f)
{
	uint64_t proved = 0, doubtful = 0, scattered = 0;

	for (unsigned i = 0; i < f->session->pair_count; i++) {
		if (figure_is_fault(&f->together[i], least_together(f, i)))
			proved |= RAIL(i);
		else if (!f->passed_together[i])
			doubtful |= RAIL(i);
	}
	if (doubtful || !proved)
		doubt(f, doubtful ? names_of(f, doubtful, END_NEAR).text : "the adapters", "together");
	for (uint64_t slow = proved | doubtful; slow & proved;) {
		uint64_t group = group_of(f, __builtin_ctzll(slow & proved), slow);

		if (powerof2(group))
			scattered |= group;
		else
			add_slow_group(f, group, proved);
		slow &= ~group;
	}
	if (scattered)
		add_slow_group(f, scattered, proved);
}

void judge_across(const struct adapters_figures *f, unsigned near, unsigned far,
		  const struct rail_figure *figure)
{
	const char *pair = FORMAT("%s to %s of %s", port_name(port_of(f, near, END_NEAR)).text,
				  port_name(port_of(f, far, END_FAR)).text, f->session->theirs.host);
	double least_gbps = least_across(f, near, far);
	struct error what = { 0 };

	if (!figure_is_fault(figure, least_gbps)) {
		if (figure_is_short(figure, least_gbps))
			doubt(f, pair, "alone");
		return;
	}
	error_set(&what, "slow_pair", "check the switches between their rails",
		  "%s is slow: %s, where each gives at least %s on its own rail", pair,
		  show_bit_rate(figure->gbps).text, show_bit_rate(least_gbps / LEAST_OF_ALONE).text);
	result_add_finding(f->result, &what, subject(f, RAIL(near), RAIL(far)));
}

void judge_unreached(const struct adapters_figures *f, unsigned near, const bool *unreached)
{
	struct error what = { 0 };
	uint64_t set = 0;

	for (unsigned far = 0; far < f->session->pair_count; far++)
		set |= unreached[far] ? RAIL(far) : 0;
	if (!set)
		return;
	error_set(&what, "unreachable",
		  "if the rails are separate networks by design, leave --every-pair out",
		  "%s does not reach %s of %s", port_name(port_of(f, near, END_NEAR)).text,
		  names_of(f, set, END_FAR).text, f->session->theirs.host);
	result_add_finding(f->result, &what, subject(f, RAIL(near), set));
}
