core_sources += files(
  'csv.c',
  'file.c',
  'histogram.c',
  'survey.c',
  'tables.c',
  'text.c',
  'trace.c',
)
