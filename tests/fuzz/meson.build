# scripts/fuzz builds the targets with libFuzzer. In any other build they replay their seeds, as tests.
fuzzing = get_option('c_args').contains('-fsanitize=fuzzer-no-link')

# For each target, the functions that it or stage.c replaces.
staged = [
  'checkup_run', 'cm_connector', 'cm_probe', 'cpu_pin', 'side_task', 'ofi_load', 'inventory_take',
  'machine_to_json', 'manual_connector', 'rail_open', 'supervise', 'supervisor_open', 'supervisor_poll',
]
fuzz_targets = {
  'client': staged + ['dial'],
  'host_topology': [],
  'hostlist': [],
  'options': [],
  'perftest_options': [],
  'perftest_peer': staged + ['control_connect', 'relay_close', 'relay_explain'],
  'probes': [],
  'results': [],
  'server': staged,
  'thresholds': [],
  'topology': [],
}

fuzz_driver = static_library('driver', 'fuzz.c', fuzzing ? 'mutate.c' : 'replay.c', dependencies: core)
fuzz_stage = static_library('stage', 'stage.c', dependencies: core)
fuzz_commands = static_library('commands', objects: rdmameter.extract_objects(cli_sources))

# Link-time optimisation joins calls before the linker can redirect them, so it rules out replacing functions.
whole_program = get_option('b_lto') or ' '.join(get_option('c_args')).contains('-flto')

foreach name, replaced : fuzz_targets
  if whole_program and replaced.length() > 0
    continue
  endif
  link_args = fuzzing ? ['-fsanitize=fuzzer'] : []
  foreach symbol : replaced
    link_args += '-Wl,--wrap=' + symbol
  endforeach
  target = executable(
    'fuzz-' + name,
    name + '.c',
    name == 'host_topology' ? pcie_reader_sources : [],
    link_whole: [fuzz_driver, replaced.length() > 0 ? fuzz_stage : []],
    link_with: fuzz_commands,
    link_args: link_args,
    dependencies: [perftest, watch, name == 'host_topology' ? pcie_libraries : []],
  )
  if not fuzzing
    test(
      'fuzz-' + name,
      target,
      args: meson.current_source_dir() / 'seeds' / name / '*',
      env: ['UBSAN_OPTIONS=halt_on_error=1'],
      timeout: 120,
    )
  endif
endforeach
