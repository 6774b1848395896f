# All but main(), so that the unit tests can link it.
perftest_library = static_library(
  'perftest',
  files(
    'banner.c',
    'control.c',
    'figures.c',
    'loose.c',
    'opening.c',
    'options.c',
    'output.c',
    'params.c',
    'parse.c',
    'peer.c',
    'ports.c',
    'protocol.c',
    'relay.c',
    'rules.c',
    'run.c',
    'save.c',
    'tool.c',
    'validation.c',
    'warn.c',
    'wire.c',
  ),
  dependencies: core,
)
perftest = declare_dependency(link_with: perftest_library, dependencies: core)
perftest_main = files('main.c')

perftest_manual = executable('perftest-manual', 'manual.c', dependencies: perftest)
