core_sources += files(
  'route.c',
  'topology.c',
)
