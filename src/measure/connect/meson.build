core_sources += files(
  'bench.c',
  'rows.c',
  'run.c',
  'stats.c',
  'worker.c',
)
