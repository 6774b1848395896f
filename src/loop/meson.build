core_sources += files(
  'foreign.c',
  'lane.c',
  'notes.c',
  'pace.c',
  'records.c',
  'run.c',
  'script.c',
)
