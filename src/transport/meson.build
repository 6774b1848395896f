core_sources += files(
  'connector.c',
  'plugin.c',
  'verbs/cm.c',
  'verbs/cmsteps.c',
  'verbs/datapath.c',
  'verbs/device.c',
  'verbs/introduce.c',
  'verbs/lane.c',
  'verbs/manual.c',
  'verbs/ports.c',
  'verbs/proof.c',
  'verbs/queue.c',
  'verbs/regions.c',
  'verbs/registrar.c',
  'verbs/requests.c',
)
fabric_sources = files(
  'fabric/connections.c',
  'fabric/datapath.c',
  'fabric/endpoints.c',
  'fabric/provider.c',
  'fabric/regions.c',
)
