core_sources += files(
  'collect.c',
  'node.c',
  'rail.c',
  'supervisor.c',
  'test.c',
  'threads.c',
  'worker_thread.c',
)
