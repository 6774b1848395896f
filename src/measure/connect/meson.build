core_sources += files(
  'bench.c',
  'run.c',
  'worker.c',
)
