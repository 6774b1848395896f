/* SPDX-License-Identifier: BSD-2-Clause */
/* The old name of phases_run(). */
#pragma once

#define foreign_play phases_run
