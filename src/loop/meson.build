core_sources += files(
  'flags.c',
  'open_loop.c',
  'pace.c',
  'phases.c',
  'records.c',
  'run.c',
  'slowest.c',
  'sync.c',
  'verify.c',
  'walk.c',
  'worker.c',
)
