executable('subject', 'subject.c', dependencies: [threads, verbs])
executable('loader', 'loader.c', dependencies: cc.find_library('dl'))
executable(
  'probed',
  'probed.c',
  include_directories: includes,
  link_with: librdmameter,
  dependencies: threads,
)
shared_module('fickle', 'fickle.c', name_prefix: '', dependencies: cc.find_library('dl'))
shared_module('plugin', 'plugin.c', name_prefix: '', dependencies: verbs)
libmlx5 = dependency('libmlx5', required: false) # 32-bit Arm has none
if libmlx5.found()
  executable('connected', 'connected.c', dependencies: [threads, verbs, libmlx5, cc.find_library('dl')])
endif
shared_module('direct', 'direct.c', name_prefix: '')
if libfabric.found()
  executable('endpoint', 'endpoint.c', dependencies: [threads, libfabric])
endif
if mpi.found()
  executable('chain', 'chain.c', dependencies: mpi)
endif
