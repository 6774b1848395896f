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
