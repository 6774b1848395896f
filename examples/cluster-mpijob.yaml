# Tests every link among four nodes of Kubernetes, with Kubeflow's MPI Operator.
#
#   kubectl apply -f cluster-mpijob.yaml
#   kubectl logs -f job/rdmameter-launcher
#
# Set the image, the number of workers, and the name of your RDMA device plug-in's resource. The image needs
# rdmameter-cluster, ssh and sshd. The job fails on a finding, or if something could not be judged.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: rdmameter
spec:
  slotsPerWorker: 1
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    backoffLimit: 0
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: launcher
              image: &image registry.example.com/rdmameter
              command:
                - rdmameter
                - cluster
                - --hosts=/etc/mpi/hostfile
                - --ssh-command=ssh -o StrictHostKeyChecking=no -o ConnectionAttempts=10
    Worker:
      replicas: 4
      template:
        metadata:
          labels:
            app: rdmameter-worker
        spec:
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels:
                      app: rdmameter-worker
          containers:
            - name: worker
              image: *image
              command: [/usr/sbin/sshd, -De, -o, StrictModes=no]
              readinessProbe:
                tcpSocket:
                  port: 22
              securityContext:
                capabilities:
                  add: [IPC_LOCK]
              resources:
                requests:
                  cpu: 17 # two for each of eight rails, and one more
                limits:
                  rdma/rdma_shared_device_a: 1
