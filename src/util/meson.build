core_sources += files(
  'error.c',
  'fatal.c',
  'ip.c',
  'quantity.c',
  'text.c',
)
