core_sources += files(
  'connect.c',
  'csv.c',
  'file.c',
  'histogram.c',
  'register.c',
  'survey.c',
  'tables.c',
  'text.c',
  'trace.c',
)
