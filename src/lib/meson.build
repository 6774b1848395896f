# What the tracer shares with librdmameter.
lib_base = files('clock.c', 'histogram.c', 'stats_shm.c', 'log.c', 'file_pattern.c')

librdmameter = both_libraries(
  'rdmameter',
  lib_base,
  'sites.c',
  include_directories: includes,
  dependencies: threads,
  link_args: [
    '-Wl,--version-script=' + meson.current_source_dir() / 'rdmameter.map',
    '-Wl,-z,nodelete', # the figures outlast a plug-in that brought the library in
  ],
  link_depends: 'rdmameter.map',
  version: '1.0.0',
  install: true,
)
lib_static = librdmameter.get_static_lib()

install_headers('../../include/rdmameter.h')
import('pkgconfig').generate(
  librdmameter,
  description: 'Timed sites, a log, a clock and a histogram for RDMA programs',
)
