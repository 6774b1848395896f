core_sources += files(
  'channel.c',
  'client.c',
  'connect.c',
  'dial.c',
  'listen.c',
  'responder.c',
  'row.c',
  'server.c',
  'session.c',
  'trial.c',
)
