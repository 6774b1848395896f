core_sources += files(
  'foreign.c',
  'lane.c',
  'notes.c',
  'openloop.c',
  'pace.c',
  'records.c',
  'run.c',
  'script.c',
  'verify.c',
  'walk.c',
)
