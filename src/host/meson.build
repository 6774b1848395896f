core_sources += files(
  'adapters.c',
  'clockcheck.c',
  'cpus.c',
  'machine.c',
  'process.c',
  'sysfs.c',
)
