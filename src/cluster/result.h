/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes what one flow on one rail has shown into the result: ends, rows, findings and warnings. */
#pragma once

#include "cluster/diagnose.h"
#include "cluster/sweep.h"

#define STARVED_REMEDY "run it while the hosts are idle, or name free CPUs with --cpu"

struct dossier {
	json_t *result;
	const struct roster *roster;
	const struct flow *flow;
	unsigned rail;
	json_t *row; /* the matrix's; the caller adds it to the result */
	double threshold_percent;
	size_t first_row; /* its place there, before the rows of its retests */
	struct error first_failure, last_failure;
};

/* Gives @result an end for each member on each rail, rail by rail. */
void dossier_list_ends(json_t *result, const struct roster *roster);

void dossier_open(struct dossier *dossier, const struct cluster_request *request, const struct roster *roster,
		  unsigned rail, const struct flow *flow);
void dossier_close(struct dossier *dossier);

/* Takes over the reading's details. */
void dossier_take(struct dossier *dossier, struct hop hop, struct reading *reading);

/* Adds the matrix and its summary to @row. */
void dossier_fill_row(const struct dossier *dossier, json_t *row, const struct standing *standing);

/* @starved has a flag for each cell of the matrix that @row already has. */
void dossier_list_starved(const struct dossier *dossier, json_t *row, const bool *starved);

/* Says, naming the matrix, what keeps it from being a pass. */
PRINTF(4, 5)
void dossier_not_judged(struct dossier *dossier, const char *code, const char *remedy, const char *format,
			...);

void dossier_convict(struct dossier *dossier, const struct cause *cause);
void dossier_account_for(struct dossier *dossier, const struct leftovers *leftovers);

/* When no link gave a figure: marks the row, and sets @hopeless unless the flow is only unsupported. */
void dossier_give_up(struct dossier *dossier, struct error *hopeless);
