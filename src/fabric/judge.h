/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * From one rail's matrix to the fewest causes: hosts first, then groups of hosts, and last the links that
 * neither explains. It measures nothing. The matrix may be sparse.
 */
#pragma once

#include "fabric/judgement.h"

/* @matrix must outlive it. @threshold is how much worse than the standard a link may be, as a fraction. */
void judge_open(struct judgement *judgement, const struct matrix *matrix, bool lower_is_better,
		double threshold);
void judge_close(struct judgement *judgement);

/* Takes the matrix at its word, and fills in judgement->faults. */
void judge_matrix(struct judgement *judgement);

/* Adds a fault if the whole rail is slower than @standard, which is the best of its like's stats.standard. */
bool judge_rail(struct judgement *judgement, float standard);

/* The steps of judge_matrix(), for a caller that tests each suspicion before it blames. */

/* Whether even the best links of @host are slow. */
bool judge_host_is_slow(const struct judgement *judgement, uint32_t host, enum link_dir dir);

/* Whether most links of @host are slow, and nothing that is blamed explains them. */
bool judge_host_is_mostly_slow(const struct judgement *judgement, uint32_t host, enum link_dir dir);

/* Each returns the fault that it has added, which is valid until the next. */
struct link_fault *judge_blame_host(struct judgement *judgement, uint32_t host, const float *figures);
struct link_fault *judge_blame_unreachable(struct judgement *judgement, uint32_t host);
struct link_fault *judge_blame_group(struct judgement *judgement, uint32_t group, const float *figures);
void judge_blame_rail(struct judgement *judgement, enum link_fault_kind kind, float figure, float standard);

/* How many times its uplinks' capacity a group can send or receive; 0 unless it is slow only together. */
float judge_oversubscription(const struct judgement *judgement, uint32_t group);

/* The least score that @hop should have, given what is blamed. */
double judge_least_score(const struct judgement *judgement, struct hop hop);

/* Whether @hop is slow or failed, and nothing that is blamed explains it. */
bool judge_is_unexplained(const struct judgement *judgement, struct hop hop);

struct bad_link {
	struct hop hop;
	float figure;
};

/*
 * Adds one fault for the links of hosts that have many, and one for each other pair; or, if they are known to
 * be bad only @on_some_paths, one for all the others. All of @links failed, or none did. It reorders them.
 */
void judge_blame_links(struct judgement *judgement, struct bad_link *links, size_t count, bool on_some_paths);
