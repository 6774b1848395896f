core_sources += files(
  'bytes.c',
  'error.c',
  'fatal.c',
  'hostlist.c',
  'ip.c',
  'quantity.c',
  'text.c',
  'values.c',
)
