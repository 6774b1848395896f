core_sources += files(
  'adapters.c',
  'checks/link_errors.c',
  'checks/memory.c',
  'checks/pcie.c',
  'checks/port.c',
  'checks/qos.c',
  'checkup.c',
  'clockcheck.c',
  'counters.c',
  'cpus.c',
  'dcb.c',
  'identity.c',
  'machine.c',
  'map.c',
  'path.c',
  'pcie_tree.c',
  'port.c',
  'process.c',
  'rail_list.c',
  'shm.c',
  'spool.c',
  'sysfs.c',
)

pcie_reader_sources = files('pcie_readers/discover.c', 'pcie_readers/xml.c')
system += dependency('libnl-3.0') # libibverbs loads it anyway
