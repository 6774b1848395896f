core_sources += files(
  'connect.c',
  'dev_caps.c',
  'grid.c',
  'option.c',
  'plan.c',
  'qp_types.c',
  'rules.c',
  'settings.c',
  'test_config.c',
  'trial.c',
)
