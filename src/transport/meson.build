core_sources += files(
  'plugin.c',
  'verbs/cm.c',
  'verbs/datapath.c',
  'verbs/device.c',
  'verbs/introduce.c',
  'verbs/lane.c',
  'verbs/ports.c',
  'verbs/queue.c',
  'verbs/regions.c',
  'verbs/requests.c',
)
fabric_sources = files('fabric/datapath.c', 'fabric/endpoints.c', 'fabric/provider.c')
