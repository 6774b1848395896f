# All but main(), so that the unit tests can link it.
perftest_library = static_library(
  'perftest',
  files(
    'banner.c',
    'run.c',
    'figures.c',
    'kin.c',
    'line.c',
    'meet.c',
    'options.c',
    'parse.c',
    'ports.c',
    'relay.c',
    'rules.c',
    'save.c',
    'output.c',
    'stock.c',
    'params.c',
    'tool.c',
    'wire.c',
  ),
  dependencies: core,
)
perftest = declare_dependency(link_with: perftest_library, dependencies: core)
perftest_main = files('main.c')

perftest_manual = executable('perftest-manual', 'manual.c', dependencies: perftest)
