cli_sources += files(
  'clock.c',
  'command.c',
  'main.c',
  'measure.c',
  'output.c',
  'serve.c',
  'trace.c',
  'trace_advice.c',
  'trace_launch.c',
  'trace_rows.c',
  'trace_timeline.c',
)
