core_sources += files(
  'client.c',
  'doctor.c',
  'lat_bw.c',
  'path_check.c',
  'rails.c',
  'register.c',
  'responder.c',
  'settle.c',
  'trial.c',
)
subdir('connect')
