core_sources += files(
  'lane.c',
  'notes.c',
  'script.c',
)
