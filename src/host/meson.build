core_sources += files(
  'adapters.c',
  'checkup.c',
  'clockcheck.c',
  'counters.c',
  'cpus.c',
  'machine.c',
  'process.c',
  'shm.c',
  'spool.c',
  'sysfs.c',
  'topology.c',
)
