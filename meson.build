project(
  'rdmameter',
  'c',
  version: '0.1.0',
  license: 'BSD-2-Clause',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  '-DRDMAMETER_VERSION="@0@"'.format(meson.project_version()),
  '-fno-math-errno',
  '-fvisibility=hidden',
  cc.get_supported_arguments(
    '-fno-tree-slp-vectorize', # merging the loops' counters into vectors stalls the loads that follow
    '-Wshadow',
    '-Wmissing-prototypes',
    '-Wstrict-prototypes',
    '-Wvla',
    '-Wno-missing-field-initializers',
    '-Wno-format-truncation', # text is cut to fit on purpose
  ),
  language: 'c',
)

includes = include_directories('include', 'src')
threads = dependency('threads')
jansson = dependency('jansson', version: '>=2.13')
verbs = [dependency('libibverbs'), dependency('librdmacm')]
libfabric = dependency('libfabric', version: '>=1.17', required: get_option('libfabric'))
pcie_libraries = [dependency('hwloc', version: '>=2.1'), dependency('expat')]
system = [threads, jansson, dependency('numa'), cc.find_library('csv', has_headers: 'csv.h'), cc.find_library('m'), cc.find_library('dl')]
plugin_dir = get_option('prefix') / get_option('libdir') / 'rdmameter'
compat_dir = plugin_dir / 'compat'
doc_dir = get_option('datadir') / 'doc' / 'rdmameter'
add_project_arguments('-DRDMAMETER_PLUGIN_DIR="@0@"'.format(plugin_dir), language: 'c')

# Each folder adds its files to one of these lists.
core_sources = []
cli_sources = []
ofi_sources = []
foreach folder : [
  'lib', 'util', 'config', 'result', 'host', 'memory', 'loop', 'transport', 'engine', 'control', 'measure',
  'fabric', 'report', 'cli',
]
  subdir('src' / folder)
endforeach

core_library = static_library(
  'core',
  core_sources,
  include_directories: includes,
  dependencies: [system, verbs],
)
core = declare_dependency(
  include_directories: includes,
  link_with: [core_library, lib_static],
  dependencies: [system, verbs],
)

rdmameter = executable(
  'rdmameter',
  cli_sources,
  dependencies: core,
  build_rpath: '$ORIGIN',
  install_rpath: plugin_dir,
  install: true,
)

shared_module(
  'rdmameter-pcie',
  pcie_reader_sources,
  name_prefix: '',
  dependencies: [core, pcie_libraries],
  install: true,
  install_dir: plugin_dir,
)

if libfabric.found()
  shared_module(
    'rdmameter-fabric',
    ofi_sources,
    name_prefix: '',
    dependencies: [core, libfabric],
    install: true,
    install_dir: plugin_dir,
  )
endif

subdir('src' / 'cluster')
if mpi.found()
  executable(
    'rdmameter-cluster',
    cluster_sources,
    dependencies: [cluster, mpi],
    build_rpath: '$ORIGIN',
    install_rpath: plugin_dir,
    install: true,
    install_dir: plugin_dir,
  )
endif

subdir('src' / 'watch')
if microhttpd.found()
  executable(
    'rdmameter-watch',
    agent_sources,
    dependencies: [watch, microhttpd],
    build_rpath: '$ORIGIN',
    install_rpath: plugin_dir,
    install: true,
    install_dir: plugin_dir,
  )
endif

if curl.found()
  shared_module(
    'rdmameter-prometheus',
    prometheus_sources,
    name_prefix: '',
    dependencies: [core, curl],
    install: true,
    install_dir: plugin_dir,
  )
endif

subdir('src' / 'trace')
shared_module(
  'rdmameter-trace',
  trace_sources,
  lib_base,
  name_prefix: '',
  dependencies: trace_needs,
  link_depends: 'src/trace/trace.map',
  install: true,
  install_dir: plugin_dir,
)

subdir('deploy')
subdir('examples')
subdir('src/compat/perftest')
subdir('compat')
subdir('man')
subdir('tests')

install_data('README.md', 'CHANGELOG.md', install_dir: doc_dir)
install_data('examples/sites.c', 'examples/cluster.sbatch', 'examples/cluster-mpijob.yaml', install_dir: doc_dir / 'examples')
install_subdir('docs', install_dir: doc_dir)
