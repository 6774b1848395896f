core_sources += files(
  'collect.c',
  'end.c',
  'station.c',
  'strand.c',
  'supervisor.c',
)
