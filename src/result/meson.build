core_sources += files(
  'facts.c',
  'fields.c',
  'intervals.c',
  'latency.c',
  'matrix.c',
  'packed_matrix.c',
  'result.c',
  'stats.c',
  'tail.c',
  'test_row.c',
  'usage.c',
  'warnings.c',
)
