core_sources += files(
  'channel.c',
  'dial.c',
  'hello.c',
  'listen.c',
  'server.c',
  'session.c',
)
