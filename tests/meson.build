cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

foreach name : ['adapters', 'clock', 'histogram', 'hostlist', 'option', 'path', 'test_config', 'stats', 'tail']
  test(
    name,
    executable('test-' + name, 'unit' / name + '.c', dependencies: [core, cmocka]),
    env: ['UBSAN_OPTIONS=halt_on_error=1'],
    timeout: 120,
  )
endforeach

test('wire', executable('test-wire', 'unit/wire.c', dependencies: [perftest, cmocka]), env: ['UBSAN_OPTIONS=halt_on_error=1'])

test('cluster', executable('test-cluster', 'unit/cluster.c', dependencies: [cluster, cmocka]), env: ['UBSAN_OPTIONS=halt_on_error=1'])
executable('simulated-cluster', 'stand-ins/cluster.c', dependencies: cluster)
rank_0 = files('../src/cluster/coordinator.c', '../src/cluster/turn_jobs.c', '../src/cluster/link_job.c')
rank_0 += files('../src/cluster/rank_message.c')
executable('simulated-ranks', 'stand-ins/ranks.c', rank_0, dependencies: cluster)
executable('simulated-fabric', 'stand-ins/fabric.c', dependencies: core)

test('watch', executable('test-watch', 'unit/watch.c', dependencies: [watch, cmocka]), env: ['UBSAN_OPTIONS=halt_on_error=1'])
executable('ud-junk', 'stand-ins/ud_junk.c', dependencies: verbs)

shared_module('verbs-spy', 'stand-ins/verbs_spy.c', name_prefix: '')
shared_module('iwarp', 'stand-ins/iwarp.c', name_prefix: '')
if libfabric.found()
  shared_module('strict-fabric', 'stand-ins/strict_fabric.c', name_prefix: '', dependencies: libfabric)
endif
shared_module('faults', 'stand-ins/faults.c', name_prefix: '')
shared_module('bnxt-re', 'stand-ins/bnxt_re.c', name_prefix: '')
shared_module('lock-counter', 'stand-ins/lock_counter.c', name_prefix: '')
shared_module('dcb', 'stand-ins/dcb.c', name_prefix: '', dependencies: dependency('libnl-3.0'))
shared_module('pause-frames', 'stand-ins/pause_frames.c', name_prefix: '')
shared_module('late-listener', 'stand-ins/late_listener.c', name_prefix: '')
shared_module('many-cpus', 'stand-ins/many_cpus.c', name_prefix: '')
shared_module('no-devices', 'stand-ins/no_devices.c', name_prefix: '')
shared_module('skewed-clock', 'stand-ins/skewed_clock.c', name_prefix: '')
subdir('trace')
shared_library('cuda', 'stand-ins/cuda.c', 'stand-ins/gpu.c', soversion: '1', dependencies: cc.find_library('dl'))
if cc.has_header('hip/hip_version.h') # a cross build has none
  shared_library(
    'amdhip64',
    'stand-ins/hip.c',
    'stand-ins/gpu.c',
    soversion: '7',
    include_directories: includes,
    dependencies: cc.find_library('dl'),
  )
endif
subdir('fuzz')

# It defines open(), stat() and mmap() under the names that libibverbs calls, which have no 64.
softnic_sources = []
foreach name : ['commands', 'efa', 'events', 'exact', 'fabric', 'interfaces', 'ioctls', 'memory', 'mlx5', 'nic', 'node', 'port', 'qp', 'sysfs', 'transfer']
  softnic_sources += 'lab/softnic.d' / name + '.c'
endforeach
libefa = dependency('libefa', required: false) # 32-bit Arm has neither this nor libmlx5
if libefa.found()
  shared_module(
    'softnic',
    softnic_sources,
    name_prefix: '',
    c_args: ['-U_FILE_OFFSET_BITS', '-U_TIME_BITS', '-U_FORTIFY_SOURCE'],
    dependencies: [threads, dependency('libibverbs'), cc.find_library('dl')],
  )
  executable('softnic-subject', 'lab/softnic_subject.c', dependencies: [verbs, libefa])
endif
