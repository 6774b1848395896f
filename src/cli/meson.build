cli_sources += files(
  'clock.c',
  'command.c',
  'doctor.c',
  'main.c',
  'measure.c',
  'output.c',
  'pick.c',
  'register.c',
  'serve.c',
)
