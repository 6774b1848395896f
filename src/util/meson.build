core_sources += files(
  'error.c',
  'fatal.c',
  'hostlist.c',
  'ip.c',
  'quantity.c',
  'text.c',
)
