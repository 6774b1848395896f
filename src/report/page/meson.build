core_sources += files(
  'axis.c',
  'charts.c',
  'details.c',
  'fabric.c',
  'heatmap.c',
  'html.c',
  'page.c',
  'plot.c',
  'squares.c',
  'steps.c',
  'traffic.c',
  'verdict.c',
)
core_sources += custom_target(
  output: 'embedded.c',
  input: ['page.css', 'page.js'],
  command: [find_program('embed.py'), '@INPUT@'],
  capture: true,
)
