install_man('librdmameter.3')

manuals = get_option('manuals').require(
  meson.can_run_host_binaries(),
  error_message: 'a cross build needs an exe_wrapper to make the manual pages',
)
if not manuals.allowed()
  subdir_done()
endif

# rdmameter again, but each command prints its options where it would have read them. Link-time
# optimisation would get round the wrapping.
describe = executable(
  'describe',
  'describe.c',
  cli_sources,
  cmtime_arguments,
  c_args: '-fno-lto',
  link_args: '-Wl,--wrap=main,--wrap=command_parse,--wrap=command_parse_many',
  dependencies: core,
)

# describe jumps out of each command, past whatever that would free.
commands = custom_target(output: 'commands.json', command: describe, capture: true, env: ['ASAN_OPTIONS=detect_leaks=0'])
tools = custom_target(output: 'tools.json', command: [perftest_manual], capture: true)

# Each is [file, template, tables, folder]. The compatible commands' pages stand beside perftest's own.
man1 = get_option('mandir') / 'man1'
pages = [
  ['rdmameter.1', 'rdmameter.1.in', commands, man1],
  ['rdmameter', 'rdmameter.bash.in', commands, get_option('datadir') / 'bash-completion' / 'completions'],
  ['_rdmameter', 'rdmameter.zsh.in', commands, get_option('datadir') / 'zsh' / 'site-functions'],
  ['cmtime.1rdmameter', 'cmtime.1.in', commands, man1],
]
foreach name : perftest_names
  if name == 'ib_clock_test'
    pages += [[name + '.1rdmameter', 'ib_clock_test.1.in', commands, man1]]
  else
    pages += [[name + '.1rdmameter', 'perftest.1.in', tools, man1]]
  endif
endforeach

generate = find_program('generate.py')
foreach page : pages
  custom_target(
    'man-' + page[0],
    output: page[0],
    input: [page[1], page[2]],
    command: [generate, '@INPUT@', '@OUTPUT@', meson.project_version(), get_option('prefix') / doc_dir],
    install: true,
    install_dir: page[3],
  )
endforeach
