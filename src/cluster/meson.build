# What decides and judges needs no MPI, so tests can run it on a simulated cluster.
cluster_library = static_library(
  'cluster',
  files('result.c', 'sweep.c', 'host_diff.c', 'host_info.c', 'layout.c', 'cpu_budget.c', 'schedule.c'),
  files('pass.c', 'retest.c', 'fault_map.c', 'diagnosis.c', 'diagnose.c', 'diagnose_links.c', 'verdict.c'),
  files('given_up.c', 'locating.c'),
  files('../cli/fabric_files.c', '../cli/cluster.c', '../cli/command.c', '../cli/execute.c', '../cli/output.c'),
  dependencies: core,
)
cluster = declare_dependency(link_with: cluster_library, dependencies: core)

mpi = dependency(get_option('mpi_package'), required: get_option('mpi'), include_type: 'system')
cluster_sources = files('main.c', 'mpi.c', 'coordinator.c', 'turn_jobs.c', 'rank.c', 'rank_turn.c')
cluster_sources += files('spawner.c', 'link_process.c', 'link_job.c', 'rank_message.c', 'pass_fds.c')
cluster_sources += files('launcher.c', 'srun.c', 'launch_command.c', 'reach.c', 'management.c', 'handover.c')
