core_sources += files(
  'facts.c',
  'fields.c',
  'intervals.c',
  'matrix.c',
  'result.c',
  'stats.c',
  'warnings.c',
)
