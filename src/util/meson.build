core_sources += files(
  'error.c',
  'ip.c',
  'quantity.c',
  'text.c',
)
