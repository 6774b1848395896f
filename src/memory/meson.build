core_sources += files(
  'buffer.c',
)
