executable('cmtime', '../src/cmtime/main.c', dependencies: core, install: true, install_dir: plugin_dir / 'compat')
