cli_sources += files(
  'clock.c',
  'command.c',
  'main.c',
  'measure.c',
  'output.c',
  'pick.c',
  'register.c',
  'serve.c',
)
