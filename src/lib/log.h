/* SPDX-License-Identifier: BSD-2-Clause */
/* What the tracer needs of the log, beyond its public part. */
#pragma once

/* If this thread has written no line yet, its first line's gap is counted from now. Keeps errno. */
void log_start_thread(void);
