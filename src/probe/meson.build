probe_library = static_library(
  'probe',
  files('clock.c', 'histogram.c', 'log.c'),
  include_directories: includes,
)
