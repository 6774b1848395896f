core_sources += files(
  'address.c',
  'connector.c',
  'plugin.c',
)
subdir('ofi')
subdir('verbs')
