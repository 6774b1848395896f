/* SPDX-License-Identifier: BSD-2-Clause */
/* The command clock. */
#include "cli/output.h"
#include "config/settings.h"
#include "host/clockcheck.h"
#include "host/machine.h"
#include "result/result.h"

static const struct field check_fields[] = {
	FIELD(struct clock_check, drift_ppm, .rounded = true),
	FIELD_AS("processors", struct clock_check, cpus),
	FIELD(struct clock_check, comparisons),
	FIELD(struct clock_check, backward_steps),
	FIELD(struct clock_check, worst_backward_ns, .empty = EMPTY_NULL, .rounded = true),
	{ 0 },
};

static int check_clock(enum rdmm_clock_source source, struct output *output, struct error *err)
{
	struct error verdict = { 0 };
	struct clock_check check;
	struct rdmm_clock clock;

	json_array_append_new(json_object_get(output->result, "ends"), machine_to_json());
	if (clock_open(&clock, source, err) || clock_check_run(&clock, &check, err))
		return -1;
	json_t *row = row_new("clock", json_object(), 0);

	if (clock_check_judge(&check, &verdict)) {
		json_array_append_new(json_object_get(output->result, "findings"),
				      json_pack("{ss ss ss}", "kind", "clock", "message", verdict.message,
						"remedy", verdict.remedy));
		result_warn(output->result, &verdict);
	}
	json_object_update_new(row, clock_to_json(&clock));
	fields_to_json(row, check_fields, &check);
	json_object_set_new(row, "trusted", json_boolean(!error_held(&verdict)));
	json_array_append_new(json_object_get(output->result, "results"), row);
	return output_row(output, row, err);
}

static int run(const struct command *command, char **argv)
{
	struct output output = { 0 };
	struct settings settings;
	const struct option_group groups[] = { { "Options", clock_options, &settings },
					       { NULL, output_options, &output },
					       { 0 } };
	struct error err = { 0 };
	struct texts operands;

	if (command_parse(command, argv, groups, &operands, 0, &err) ||
	    output_open(&output, &clock_view, argv, &err))
		return command_finish(&err);
	check_clock(settings.clock, &output, &err);
	return output_close(&output, &err);
}

const struct command clock_command = { "clock", "", "Check the time source", run };
