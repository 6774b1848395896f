cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

foreach name : ['clock', 'histogram', 'option', 'path', 'shape', 'spread', 'tally']
  test(
    name,
    executable('test-' + name, 'unit' / name + '.c', dependencies: [core, cmocka]),
    env: ['UBSAN_OPTIONS=halt_on_error=1'],
    timeout: 120,
  )
endforeach

shared_module('no-devices', 'stand-ins/no_devices.c', name_prefix: '')
shared_module('skewed-clock', 'stand-ins/skewed_clock.c', name_prefix: '')
subdir('trace')
shared_library('cuda', 'stand-ins/cuda.c', soversion: '1', dependencies: cc.find_library('dl'))
