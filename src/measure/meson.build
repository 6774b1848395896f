core_sources += files(
  'client.c',
  'doctor.c',
  'doctor_rows.c',
  'lat_bw.c',
  'map_list.c',
  'pairing.c',
  'path_check.c',
  'path_verdict.c',
  'rail_rows.c',
  'rails.c',
  'register.c',
  'responder.c',
  'settle.c',
  'trial.c',
)
subdir('connect')
subdir('adapters')
