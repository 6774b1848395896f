trace_sources = files(
  'builders.c',
  'cm.c',
  'inflight.c',
  'inline.c',
  'lookup.c',
  'objects.c',
  'polls.c',
  'posts.c',
  'qp_table.c',
  'records.c',
  'registry.c',
  'tracer.c',
  'vendors.c',
  'verbs.c',
)
if libfabric.found()
  trace_sources += files(
    'ofi/completions.c',
    'ofi/control.c',
    'ofi/endpoints.c',
    'ofi/fids.c',
    'ofi/open.c',
    'ofi/peers.c',
    'ofi/pending.c',
    'ofi/posts.c',
  )
endif

# The tracer goes into programs that know nothing of it, so it links only libc and has no sanitizer.
# Its dlsym() depends on tail calls, and link-time optimisation would lose its symbol versions.
trace_args = ['-O2', '-fno-lto', '-fno-sanitize=all']
if cc.has_member(
  'struct ibv_qp_ex',
  'wr_atomic_write',
  prefix: '#include <infiniband/verbs.h>',
  dependencies: verbs,
)
  trace_args += '-DHAVE_ATOMIC_WRITE'
endif

trace_needs = declare_dependency(
  include_directories: includes,
  compile_args: trace_args,
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'trace.map', '-fno-sanitize=all'],
  dependencies: [
    threads,
    cc.find_library('dl'),
    verbs[0].partial_dependency(compile_args: true),
    verbs[1].partial_dependency(compile_args: true),
    libfabric.partial_dependency(compile_args: true),
  ],
)
