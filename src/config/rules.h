/* SPDX-License-Identifier: BSD-2-Clause */
/* The rules that span options. */
#pragma once

#include "config/settings.h"

struct config_rule {
	bool broken;
	const char *message;
};

/* Fails with @code and the message of the first rule that is broken. */
int config_rules_check(const struct config_rule *rules, size_t count, const char *code, struct error *err);

/* Refuses a conflict and changes nothing. */
int settings_check(const struct settings *settings, struct error *err);

/* The rules that depend on the test: whether it is of @latency, has a rate, or has a load beside it. */
int settings_check_flow(const struct settings *settings, bool latency, bool scheduled, bool loaded,
			struct error *err);
