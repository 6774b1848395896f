core_sources += files(
  'buffer.c',
  'cuda.c',
  'host.c',
  'rocm.c',
)
