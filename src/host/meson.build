core_sources += files(
  'adapters.c',
  'checkup.c',
  'clockcheck.c',
  'counters.c',
  'cpus.c',
  'machine.c',
  'map.c',
  'path.c',
  'pcie.c',
  'pcie_tree.c',
  'port.c',
  'process.c',
  'rail_list.c',
  'shm.c',
  'spool.c',
  'sysfs.c',
)

pcie_reader_sources = files('pcie_readers/discover.c', 'pcie_readers/xml.c')
