# The compatible commands. They are installed in a folder of their own, which a user puts first on PATH.
perftest_program = executable(
  'rdmameter-perftest',
  perftest_main,
  c_args: '-DRDMAMETER_BINDIR="@0@"'.format(get_option('prefix') / get_option('bindir')),
  dependencies: perftest,
  install: true,
  install_dir: compat_dir,
)

perftest_names = ['ib_rdma_bw', 'ib_rdma_lat', 'ib_write_bw_postlist', 'ib_clock_test']
foreach verb : ['send', 'write', 'read', 'atomic']
  perftest_names += ['ib_@0@_bw'.format(verb), 'ib_@0@_lat'.format(verb)]
endforeach

foreach name : perftest_names
  custom_target(
    name,
    output: name,
    command: ['ln', '-sf', 'rdmameter-perftest', '@OUTPUT@'],
    depends: perftest_program,
    build_by_default: true,
  )
  install_symlink(name, pointing_to: 'rdmameter-perftest', install_dir: compat_dir)
endforeach

cmtime_arguments = files('../src/compat/cmtime/arguments.c')
executable(
  'cmtime',
  '../src/compat/cmtime/cm_driver.c',
  '../src/compat/cmtime/main.c',
  '../src/compat/cmtime/mesh.c',
  '../src/compat/cmtime/pair.c',
  '../src/compat/cmtime/peers.c',
  '../src/compat/cmtime/socket_driver.c',
  cmtime_arguments,
  dependencies: core,
  install: true,
  install_dir: compat_dir,
)
