core_sources += files(
  'cluster.c',
  'connect.c',
  'csv.c',
  'doctor.c',
  'file.c',
  'histogram.c',
  'register.c',
  'survey.c',
  'tables.c',
  'text.c',
  'trace.c',
)
