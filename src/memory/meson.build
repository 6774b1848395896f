core_sources += files(
  'buffer.c',
  'cuda.c',
)
