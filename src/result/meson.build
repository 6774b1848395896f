core_sources += files(
  'intervals.c',
  'matrix.c',
  'result.c',
  'stats.c',
  'warnings.c',
)
