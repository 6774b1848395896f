core_sources += files(
  'channel.c',
  'client.c',
  'connect.c',
  'dial.c',
  'doctor.c',
  'listen.c',
  'probe.c',
  'responder.c',
  'row.c',
  'server.c',
  'session.c',
  'trial.c',
)
