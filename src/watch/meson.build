# What plans and counts needs no device and no HTTP, so tests can run it alone.
watch_library = static_library('watch', files('plan.c', 'probes.c', 'wire.c'), dependencies: core)
watch = declare_dependency(link_with: watch_library, dependencies: [core, cc.find_library('anl')])

microhttpd = dependency('libmicrohttpd', version: '>=0.9.71', required: get_option('watch'))
agent_sources = files(
  'agent.c', 'endpoint.c', 'health.c', 'hello.c', 'http.c', 'lookup.c', 'main.c', 'metrics.c', 'prober.c',
  'rails.c', 'roster.c', 'routes.c', '../cli/command.c', '../cli/execute.c', '../cli/watch.c',
)

curl = dependency('libcurl', version: '>=7.62', required: get_option('watch'))
prometheus_sources = files('locate/gaps.c', 'locate/links.c', 'locate/plugin.c', 'locate/query.c')
