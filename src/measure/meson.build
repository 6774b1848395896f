core_sources += files(
  'doctor.c',
  'lat_bw.c',
  'path_check.c',
  'register.c',
  'trial.c',
)
subdir('connect')
