core_sources += files(
  'adapters.c',
  'clockcheck.c',
  'counters.c',
  'cpus.c',
  'machine.c',
  'process.c',
  'sysfs.c',
)
