fabric_sources += files(
  'connections.c',
  'datapath.c',
  'endpoints.c',
  'mr.c',
  'provider.c',
)
