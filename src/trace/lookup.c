/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds the real functions, and hands out ours to a program that looks one up in a library's handle,
 * which preloading alone does not reach. A sanitizer calls dlsym() before libc's functions can be
 * called, so the way through here to the real one calls none.
 */
#include "trace/wrap.h"

#include "lib/keep_errno.h"

#include <dlfcn.h>
#include <link.h>

extern HIDDEN struct wrapped_symbol *const first_symbol[] __asm__("__start_symbols");
extern HIDDEN struct wrapped_symbol *const last_symbol[] __asm__("__stop_symbols");

static const void *dynamic_table(const struct link_map *map, long tag)
{
	for (const ElfW(Dyn) *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag) /* the loader relocates these on most machines */
			return (void *)(entry->d_un.d_ptr +
					(entry->d_un.d_ptr < map->l_addr ? map->l_addr : 0));
	return NULL;
}

static bool same_text(const char *one, const char *other)
{
	while (*one && *one == *other)
		one++, other++;
	return *one == *other;
}

/* Looks in an object's GNU hash table: four words, a filter, buckets, and a word for each symbol. */
static void *defined_in(const struct link_map *map, const char *name)
{
	const uint32_t *table = dynamic_table(map, DT_GNU_HASH);
	const ElfW(Sym) *symbols = dynamic_table(map, DT_SYMTAB);
	const char *names = dynamic_table(map, DT_STRTAB);
	uint32_t hash = 5381;

	if (!table || !table[0] || !symbols || !names)
		return NULL;
	for (const char *at = name; *at; at++)
		hash = hash * 33 + (unsigned char)*at;
	const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / 4),
		       *chain = buckets + table[0];

	for (uint32_t i = buckets[hash % table[0]]; i; i = chain[i - table[1]] & 1 ? 0 : i + 1)
		if (symbols[i].st_shndx != SHN_UNDEF && same_text(names + symbols[i].st_name, name))
			return (void *)(map->l_addr + symbols[i].st_value);
	return NULL;
}

/* What dlsym(RTLD_NEXT) would give, for the two functions that could be asked. */
static __attribute__((noinline)) void *next_after_us(void **known, const char *name)
{
	void *found = __atomic_load_n(known, __ATOMIC_RELAXED);
	bool passed = false;

	for (const struct link_map *map = _r_debug.r_map; map && !found; map = map->l_next) {
		found = passed ? defined_in(map, name) : NULL;
		passed |= map->l_ld == _DYNAMIC;
		__atomic_store_n(known, found, __ATOMIC_RELAXED);
	}
	return found;
}

static void *known_dlsym, *known_dlvsym;

#define NEXT(name) ((__typeof__(&(name)))next_after_us(&known_##name, #name))

static bool same_object(const void *one, const void *other)
{
	Dl_info first, second;

	return dladdr(one, &first) && dladdr(other, &second) && first.dli_fbase == second.dli_fbase;
}

static void *find(struct wrapped_symbol *symbol, int loading)
{
	const char *name = symbol->timed.name;
	void *exact = NEXT(dlvsym)(RTLD_NEXT, name, symbol->version), *any = NEXT(dlsym)(RTLD_NEXT, name);
	/* Never closed: the library must stay where our pointers into it lead. */
	void *library = dlopen(symbol->library, RTLD_LAZY | (any ? RTLD_NOLOAD : loading));
	/* Another preloaded library may have the name with no version, and then comes first. */
	void *real = exact && (!any || same_object(any, exact)) ? exact : any;

	if (!real && library) /* it was loaded with RTLD_LOCAL */
		real = NEXT(dlvsym)(library, name, symbol->version);
	dlerror();
	if (real)
		__atomic_store_n(&symbol->real, real, __ATOMIC_RELEASE);
	return real;
}

static void *resolve(struct wrapped_symbol *symbol, int loading)
{
	KEEP_ERRNO;

	return __atomic_load_n(&symbol->real, __ATOMIC_ACQUIRE) ?: find(symbol, loading);
}

void *symbol_resolve(struct wrapped_symbol *symbol)
{
	return resolve(symbol, 0);
}

static bool may_be_wrapped(void *handle, const char *name)
{
	if (handle == RTLD_DEFAULT || handle == RTLD_NEXT)
		return false;
	for (struct wrapped_symbol *const *symbol = first_symbol; symbol < last_symbol; symbol++)
		if (same_text((*symbol)->timed.name, name))
			return true;
	return false;
}

/* Only what our function leads to is replaced by it, so an old version or a namesake is left alone. */
static void *ours_for(const char *name, void *found)
{
	for (struct wrapped_symbol *const *symbol = first_symbol; found && symbol < last_symbol; symbol++)
		if (same_text((*symbol)->timed.name, name) && found == resolve(*symbol, RTLD_NOLOAD))
			return (*symbol)->wrapper;
	return found;
}

static __attribute__((noinline)) void *our_dlsym(void *handle, const char *name)
{
	return ours_for(name, NEXT(dlsym)(handle, name));
}

static __attribute__((noinline)) void *our_dlvsym(void *handle, const char *name, const char *version)
{
	return ours_for(name, NEXT(dlvsym)(handle, name, version));
}

/*
 * The real ones look at their caller's address, so these must pass a call on by a jump. Counting for
 * coverage or a profile would add work after the call, and clang would merge it with any like it.
 */
#define JUMPS_ON __attribute__((visibility("default"), no_profile_instrument_function))

JUMPS_ON void *dlsym(void *handle, const char *name)
{
	return (may_be_wrapped(handle, name) ? our_dlsym : NEXT(dlsym))(handle, name);
}

JUMPS_ON void *dlvsym(void *handle, const char *name, const char *version)
{
	return (may_be_wrapped(handle, name) ? our_dlvsym : NEXT(dlvsym))(handle, name, version);
}
