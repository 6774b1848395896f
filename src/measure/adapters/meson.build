core_sources += files(
  'run.c',
  'verdict.c',
)
