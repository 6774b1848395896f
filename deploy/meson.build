services = ['serve']
if microhttpd.found()
  services += 'watch'
  install_data('alerts.yml', 'daemonset.yaml', 'dashboard.json', install_dir: get_option('datadir') / 'rdmameter')
endif

foreach name : services
  configure_file(
    input: 'rdmameter-@0@.service.in'.format(name),
    output: '@BASENAME@',
    configuration: {'bindir': get_option('prefix') / get_option('bindir')},
    install_dir: 'lib' / 'systemd' / 'system',
  )
endforeach
