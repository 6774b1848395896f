/* SPDX-License-Identifier: BSD-2-Clause */
/* The test doctor: each end checks its own host, and the client makes the rows. */
#include "measure/doctor.h"

#include "host/checkup.h"
#include "host/map.h"
#include "host/path.h"
#include "host/rail_list.h"
#include "measure/doctor_rows.h"
#include "measure/pairing.h"
#include "measure/path_check.h"
#include "result/result.h"
#include "util/json.h"

#include <stdlib.h>
#include <string.h>

/* On the heap, since a thread that is abandoned keeps it. */
struct doctor {
	struct session *session;
	struct checks checks;
};

/* Whether a fault of the host at @end already says why it offers no port. */
static bool is_explained(json_t *rows, int end)
{
	static const char *const kinds[] = { "no_adapter", "no_driver", "no_device", "permissions",
					     "port_down",  "gid",	"provider",  NULL };
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row)
		if (number_at(row, "end") == end && text_find(kinds, text_at(row, "kind")) >= 0)
			return true;
	return false;
}

/* Returns 1 if there is a path, 0 if not, or -1. */
static int find_path(struct session *s, json_t *rows, struct error *err)
{
	struct check check = { "path" };
	struct error *why = &check.outcome, skipped = { 0 };
	struct path path;

	if (path_choose(&path, &s->ours, &s->theirs, &s->plan.settings, why) == 0 && !path.fallback)
		return 1;
	if (error_is(why, "usage"))
		return error_adopt(err, why);
	if (error_is(why, "no_path") || !is_explained(rows, why->end)) {
		doctor_add_row(rows, s, BOTH_ENDS, &check);
		return 0;
	}
	error_set(&skipped, "unsupported", NULL, "%s",
		  error_held(why) ? why->message : "neither host has an RDMA adapter");
	*why = (struct error){ .message = "no packets were sent, as there is no RDMA path" };
	json_t *row = doctor_add_row(rows, s, BOTH_ENDS, &check);

	row_set_error(row, &skipped);
	json_object_del(row, "passed");
	return 0;
}

void doctor_add_failures(const struct session *s, const struct path_search *search, const struct path *path,
			 json_t *rows)
{
	for (unsigned i = 0; plan_is_doctors(&s->plan) && i < search->failure_count; i++) {
		const struct path_failure *failure = &search->failures[i];
		struct check check = { "path" };

		if (port_is_same(failure->near, &path->near))
			continue;
		error_set(&check.outcome, "no_path", "examine that pair with --device and --peer-device",
			  "%s does not reach %s: %s", port_name(failure->near).text,
			  port_name(failure->far).text, failure->reason);
		doctor_add_row(rows, s, BOTH_ENDS, &check);
	}
}

/* Once for each provider, since each question to libfabric takes time. */
static void check_providers(struct checks *checks, const struct session *s)
{
	const char *checked = "";

	for_each_port(port, &s->ours) {
		size_t length = strcspn(port->device, "/");

		if (!*port->adapter || !port_is_active(port) || strncmp(port->device, checked, length) == 0)
			continue;
		struct rail rail = { .device = {
					     .settings = &s->plan.settings, .port = *port, .event_fd = -1 } };
		struct error *outcome = &checks_add(checks, "provider", port->device, 0)->outcome,
			     why = { 0 };

		checked = port->device;
		if (rail_open(&rail, &why))
			error_set(outcome, "provider", why.remedy, "libfabric cannot use %s: %s",
				  port->adapter, why.message);
		else
			check_pass(outcome, "libfabric has the provider of %s", port->device);
		if (rail.device.transport)
			rail.device.transport->close_device(&rail.device);
	}
}

static int check_host(void *subject, struct error *err)
{
	struct doctor *doctor = subject;
	const struct session *s = doctor->session;

	if (checkup_run(&doctor->checks, &s->ours, &s->plan.settings, s->with_verbs, err))
		return -1;
	check_providers(&doctor->checks, s);
	return 0;
}

static int send_checks(struct session *s, const struct checks *checks, struct error *err)
{
	const json_t *answer = session_exchange(s, "checked", checks_to_json(checks), "check_host", err);

	if (!answer)
		return -1;
	s->plan.settings.all_rails = flag_at(answer, "all_rails");
	return !flag_at(answer, "path");
}

/* Unless ports were named, or there is only one pair. It is settled here, so that an older far end still
 * serves. */
static bool takes_all_rails(const struct session *s, const json_t *their_checks)
{
	const struct settings *settings = &s->plan.settings;
	struct rail_list ours, theirs;

	if (settings->device || settings->peer_device || settings->interface ||
	    !json_object_get(their_checks, "no_verdict"))
		return false;
	rail_list_find(&ours, &s->ours);
	rail_list_find(&theirs, &s->theirs);
	return ours.count && theirs.count && ours.count + theirs.count > 2;
}

int doctor_pair_rails(struct session *s, struct error *err)
{
	struct error why = { 0 };

	if (pairing_find(s, &why) == 0)
		return 0;
	if (!error_is(&why, "no_path"))
		return error_adopt(err, &why);
	/* No rail reaches any. The whole probe of the best pair then tells which packets are dropped. */
	s->pair_count = 1;
	*s->pairs = (struct rail_pair){ 0 };
	return path_choose(&s->pairs->path, &s->ours, &s->theirs, &s->plan.settings, err);
}

/* The far end's checks take the place of those in @checks. */
static int receive_checks(struct session *s, struct checks *checks, json_t *rows, struct error *err)
{
	const json_t *theirs = session_receive(s, "checked", "check_host", err);

	if (!theirs)
		return -1;
	checks_from_json(checks, theirs);
	doctor_add_host_rows(rows, s, END_FAR, checks);
	int has_path = find_path(s, rows, err);

	if (has_path < 0)
		return -1;
	s->plan.settings.all_rails = takes_all_rails(s, theirs);
	session_send(s, "checked",
		     json_pack("{sb sb}", "path", has_path, "all_rails", s->plan.settings.all_rails));
	return !has_path;
}

/* Returns as doctor_examine() does. Only the client, or a doctor that is @alone, has @rows. */
static int examine(struct session *s, json_t *rows, bool alone, struct error *err)
{
	struct doctor *doctor = calloc(1, sizeof *doctor);

	if (!doctor)
		return fail_memory(err);
	doctor->session = s;
	int rc = session_run(s, (struct task){ "check_host", doctor, .work = check_host }, err);

	if (!rc && rows)
		doctor_add_host_rows(rows, s, END_NEAR, &doctor->checks);
	if (!rc && !alone)
		rc = rows ? receive_checks(s, &doctor->checks, rows, err)
			  : send_checks(s, &doctor->checks, err);
	if (!s->supervisor.abandoned)
		free(doctor);
	return rc; // NOLINT(clang-analyzer-unix.Malloc)
}

int doctor_examine(struct session *s, json_t *rows, struct error *err)
{
	return plan_is_doctors(&s->plan) ? examine(s, rows, false, err) : 0;
}

int doctor_alone(const struct settings *settings, json_t *rows, bool *must_exit, struct error *err)
{
	struct session *s = session_new_alone(settings, err);

	if (!s)
		return -1;
	s->plan.trials[s->plan.trial_count++] = (struct trial){ .kind = TRIAL_DOCTOR };
	s->with_verbs = !device_provider(settings->device);
	int rc = session_take_inventory(s, err) ? -1 : examine(s, rows, true, err);

	*must_exit = !session_free(s);
	return rc;
}

static struct check check_of_rail(const char *step, const struct rail *rail)
{
	struct check check = { .port = rail->device.port.link == LINK_IP ? 0 : rail->device.port.number };

	TEXT_COPY(check.step, step);
	TEXT_COPY(check.device, rail->device.port.device);
	return check;
}

static void compare_mtus(json_t *rows, const struct session *s, const struct rail *rail)
{
	const struct port *near = &rail->device.port, *far = &rail->device.peer;
	const char *remedy = near->link == LINK_IB
				     ? "set one MTU for both in the subnet manager"
				     : "give both interfaces one MTU: ip link set NAME mtu 9000";
	struct check check = check_of_rail("mtu", rail);

	if (near->link == LINK_IP)
		return;
	if (near->mtu == far->mtu)
		check_pass(&check.outcome, "both ports have MTU %d", near->mtu);
	else
		error_set(&check.outcome, "mtu", remedy,
			  "the MTUs are unequal: %d on %s of %s, and %d on %s of %s", near->mtu, near->device,
			  s->ours.host, far->mtu, far->device, s->theirs.host);
	doctor_add_row(rows, s, BOTH_ENDS, &check);
}

static void add_leg_row(json_t *rows, const struct session *s, const struct probe_result *result,
			enum packet packet, int from)
{
	const struct leg *leg = &result->legs[packet][from];
	struct check check = check_of_rail("packet", result->rail);

	if (leg->state == LEG_UNTRIED)
		return;
	check_pass(&check.outcome, "a %s packet (%s) from %s to %s %s",
		   packet == PACKET_SMALL ? "small" : "full-size", show_bytes(leg->size_bytes).text,
		   probe_end_name(s, from), probe_end_name(s, !from),
		   leg->state == LEG_ARRIVED ? "arrived" : "did not get through");
	object_add(doctor_add_row(rows, s, BOTH_ENDS, &check), "{si si sb}", "size_bytes", leg->size_bytes,
		   "sender", from, "passed", leg->state == LEG_ARRIVED);
}

static void add_path_row(json_t *rows, const struct session *s, const struct probe_result *result)
{
	const struct device *device = &result->rail->device;
	struct check check = check_of_rail("path", result->rail);
	char message[512] = "packets pass both ways between ";

	port_describe(&device->port, message, sizeof message);
	text_append(message, sizeof message, " and ");
	port_describe(&device->peer, message, sizeof message);
	if (probe_judge(s, result, &check.outcome) == 0)
		check_pass(&check.outcome, "%s", message);
	else if (!port_is_interface(&device->port))
		text_append(check.outcome.message, sizeof check.outcome.message, " (between %s and %s)",
			    port_name(&device->port).text, port_name(&device->peer).text);
	doctor_add_row(rows, s, BOTH_ENDS, &check);
}

static int probe_rail(struct session *s, struct rail *rail, json_t *rows, struct error *err)
{
	struct probe_result result;
	int rc = probe_path(s, rail, &result, err);

	if (!s->role.dials)
		return rc;
	compare_mtus(rows, s, rail);
	for (enum packet packet = 0; packet < PACKET_KINDS; packet++)
		for (int from = END_NEAR; from <= END_FAR; from++)
			add_leg_row(rows, s, &result, packet, from);
	if (!rc)
		add_path_row(rows, s, &result);
	return rc;
}

/* Those of @end, or "". */
static void name_cut_off(const struct session *s, int end, char names[FORMAT_BYTES])
{
	*names = '\0';
	for (const struct unpaired_rail *rail = s->unpaired; rail < s->unpaired + s->unpaired_count; rail++)
		if (rail->end == end && rail->cut_off)
			text_append(names, FORMAT_BYTES, "%s%s", *names ? " or " : "",
				    port_name(rail->port).text);
}

/* A cut leaves a rail over at each end. The client's finding names both. */
static void add_unpaired_row(json_t *rows, const struct session *s, const struct unpaired_rail *rail)
{
	struct port_name name = port_name(rail->port);
	struct check check = { "path" };
	char others[FORMAT_BYTES];

	TEXT_COPY(check.device, rail->port->device);
	if (!rail->cut_off) {
		check_cannot(&check.outcome, "examine it with --device and --peer-device",
			     FORMAT("%s has no rail to face it (%s)", name.text, rail->why));
		doctor_add_row(rows, s, rail->end, &check);
		return;
	}
	name_cut_off(s, !rail->end, others);
	if (rail->end == END_FAR && *others)
		return;
	error_set(&check.outcome, "no_path", "examine that pair with --device and --peer-device",
		  "on %s, %s does not reach %s: %s", probe_end_name(s, rail->end), name.text,
		  *others ? others : "any free rail", rail->why);
	doctor_add_row(rows, s, BOTH_ENDS, &check);
}

int doctor_run(struct session *s, UNUSED const struct trial *trial, struct trial_results *results,
	       struct error *err)
{
	for_each_rail(rail, &s->node)
		if (probe_rail(s, rail, results->rows, err))
			return -1;
	for (unsigned i = 0; i < s->unpaired_count; i++)
		add_unpaired_row(results->rows, s, &s->unpaired[i]);
	return 0;
}
