/* SPDX-License-Identifier: BSD-2-Clause */
/* Stands in for a library's exported functions, under their own names and versions. */
#pragma once

#include "trace/tracer.h"

#include <errno.h>

struct wrapped_symbol {
	struct timed_call timed;
	const char *version, *library;
	void *wrapper;
	void *real; /* once it has been found */
};

/* The function that the program would have called without us, or NULL. Keeps errno. */
void *symbol_resolve(struct wrapped_symbol *symbol);

/* Parameters named a, b, c... of the given types, and the same as arguments. */
#define SEVENTH_(a, b, c, d, e, f, chosen, ...) chosen
#define PARAMETERS_1(A) A a
#define PARAMETERS_2(A, B) A a, B b
#define PARAMETERS_3(A, B, C) A a, B b, C c
#define PARAMETERS_4(A, B, C, D) A a, B b, C c, D d
#define PARAMETERS_5(A, B, C, D, E) A a, B b, C c, D d, E e
#define PARAMETERS_6(A, B, C, D, E, F) A a, B b, C c, D d, E e, F f
#define PARAMETERS(...)                                                                                      \
	SEVENTH_(__VA_ARGS__, PARAMETERS_6, PARAMETERS_5, PARAMETERS_4, PARAMETERS_3, PARAMETERS_2,          \
		 PARAMETERS_1, 0)                                                                            \
	(__VA_ARGS__)
#define ARGUMENTS(...)                                                                                       \
	SEVENTH_(__VA_ARGS__, (a, b, c, d, e, f), (a, b, c, d, e), (a, b, c, d), (a, b, c), (a, b), (a), 0)

/* The ways in which these libraries say that a call failed: its outcome, and a result to fail with. */
#define OUTCOME_POINTER(rc) ((rc) ? CALL_DONE : CALL_FAILED)
#define OUTCOME_STATUS(rc) ((rc) ? CALL_FAILED : CALL_DONE) /* an errno, or -1 and errno */
#define OUTCOME_NUMBER(rc) ((rc) < 0 ? CALL_FAILED : CALL_DONE)
#define OUTCOME_EVENT(rc) ((rc) && errno == EAGAIN ? CALL_EMPTY : OUTCOME_STATUS(rc))
#define OUTCOME_VALUE(rc) CALL_DONE
#define OUTCOME_OPTION(rc) CALL_DONE /* a pointer, and NULL is an answer */
#define MISSING_POINTER NULL
#define MISSING_STATUS (-1)
#define MISSING_NUMBER (-1)
#define MISSING_EVENT (-1)
#define MISSING_VALUE 0
#define MISSING_OPTION NULL

static inline int cause_of(intptr_t rc)
{
	if (rc > 0)
		return (int)rc;
	return rc < -1 ? (int)-rc : errno;
}

/* The body of a function that times @call, an expression, and returns its value. */
#define TIMED_BODY(timed, returns, call)                                                                     \
	struct call_timer timer = call_enter(timed);                                                         \
	__auto_type rc = (call);                                                                             \
	call_leave(&timer, OUTCOME_##returns(rc), cause_of((intptr_t)rc));                                   \
	return rc

/* Exports wrap_NAME, whose type the compiler checks against the header's, as NAME. */
#define EXPORT(version, name, frequent)                                                                      \
	__attribute__((visibility("default"))) __typeof__(name) wrap_##name;                                 \
	__asm__(".symver wrap_" #name ", " #name "@@" version);                                              \
	static struct wrapped_symbol symbol_##name = { { #name, frequent }, version, LIBRARY, wrap_##name }; \
	static struct wrapped_symbol *const listed_##name __attribute__((used, section("symbols"))) =        \
		&symbol_##name

/* Exports wrap_ID as one of several versions of NAME. Only a caller that asks for that version gets it. */
#define EXPORT_VERSION(version, name, id)                                                                    \
	__attribute__((visibility("default"))) __typeof__(name) wrap_##id;                                   \
	__asm__(".symver wrap_" #id ", " #name "@" version);                                                 \
	static struct wrapped_symbol symbol_##id = { { #name }, version, LIBRARY, wrap_##id };               \
	static struct wrapped_symbol *const listed_##id __attribute__((used, section("symbols"))) =          \
		&symbol_##id

#define REAL(name) ((__typeof__(&(name)))symbol_resolve(&symbol_##name))

#define TIMED_FUNCTION(function, returns, type, name, parameters, arguments)                                 \
	type function parameters                                                                             \
	{                                                                                                    \
		__auto_type real = REAL(name);                                                               \
		TIMED_BODY(&symbol_##name.timed, returns,                                                    \
			   real ? real arguments : (errno = ENOSYS, MISSING_##returns));                     \
	}

#define TIMED_VOID_FUNCTION(function, name, parameters, arguments)                                           \
	void function parameters                                                                             \
	{                                                                                                    \
		__auto_type real = REAL(name);                                                               \
		struct call_timer timer = call_enter(&symbol_##name.timed);                                  \
		if (real)                                                                                    \
			real arguments;                                                                      \
		call_leave(&timer, CALL_DONE, 0);                                                            \
	}

/* A function that is only counted and timed. The file defines LIBRARY, where it comes from. */
#define TRACED(version, returns, type, name, ...)                                                            \
	EXPORT(version, name, false);                                                                        \
	TIMED_FUNCTION(wrap_##name, returns, type, name, (PARAMETERS(__VA_ARGS__)), ARGUMENTS(__VA_ARGS__))
#define TRACED_VOID(version, name, ...)                                                                      \
	EXPORT(version, name, false);                                                                        \
	TIMED_VOID_FUNCTION(wrap_##name, name, (PARAMETERS(__VA_ARGS__)), ARGUMENTS(__VA_ARGS__))
#define TRACED_BARE(version, returns, type, name)                                                            \
	EXPORT(version, name, false);                                                                        \
	TIMED_FUNCTION(wrap_##name, returns, type, name, (void), ())

/* The file defines wrap_NAME, which calls timed_NAME. */
#define TRACED_BY_HAND(version, returns, type, name, ...)                                                    \
	EXPORT(version, name, false);                                                                        \
	static TIMED_FUNCTION(timed_##name, returns, type, name, (PARAMETERS(__VA_ARGS__)),                  \
			      ARGUMENTS(__VA_ARGS__))

/* A function that we also learn from: if it succeeds, @then runs, with its arguments a, b, c... and result
 * rc. */
#define TRACED_THEN(version, returns, type, name, then, ...)                                                 \
	TRACED_BY_HAND(version, returns, type, name, __VA_ARGS__)                                            \
	type wrap_##name(PARAMETERS(__VA_ARGS__))                                                            \
	{                                                                                                    \
		type rc = timed_##name ARGUMENTS(__VA_ARGS__);                                               \
		if (OUTCOME_##returns(rc) == CALL_DONE)                                                      \
			(then);                                                                              \
		return rc;                                                                                   \
	}

/* A function that destroys a, whose record is in @registry and is given to @drop. */
#define TRACED_DESTROY(version, name, type, registry, drop)                                                  \
	TRACED_BY_HAND(version, STATUS, int, name, type)                                                     \
	int wrap_##name(type a)                                                                              \
	{                                                                                                    \
		struct entry_ref ref = registry_ref(&(registry), KEY(a));                                    \
		int rc = timed_##name(a);                                                                    \
		if (!rc)                                                                                     \
			drop(ref);                                                                           \
		return rc;                                                                                   \
	}
