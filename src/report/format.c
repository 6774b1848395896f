/* SPDX-License-Identifier: BSD-2-Clause */
/* Lets a format print a saved row with the code that prints a new one. */
#include "report/format.h"

#include "report/rows.h"

void replay_row(struct live_run *run, const json_t *row,
		void (*print)(const struct live_run *run, const json_t *row))
{
	for_each_at(interval, row, "intervals") {
		json_auto_t *made = row_identity(row);

		object_add(made, "{ss ss sO* sO*}", "step", "interval", "status", "ok", "repeat",
			   json_object_get(row, "repeat"), "load", json_object_get(row, "load"));
		json_object_update(made, interval);
		print(run, made);
		run->started = true;
	}
	print(run, row);
	run->started = true;
}
