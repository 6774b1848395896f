core_sources += files(
  'channel.c',
  'client.c',
  'dial.c',
  'listen.c',
  'rails.c',
  'responder.c',
  'server.c',
  'session.c',
)
