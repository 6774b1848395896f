core_sources += files(
  'collect.c',
  'crew.c',
  'end.c',
  'registration.c',
  'station.c',
  'storm.c',
  'strand.c',
  'supervisor.c',
)
