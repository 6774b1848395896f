core_sources += files(
  'groups.c',
  'judge.c',
  'link_fault.c',
  'link_stats.c',
  'route.c',
  'topology.c',
)
