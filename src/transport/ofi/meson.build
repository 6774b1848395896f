ofi_sources += files(
  'connector.c',
  'datagram.c',
  'datapath.c',
  'device.c',
  'domain.c',
  'mr.c',
  'provider.c',
  'worker.c',
)
