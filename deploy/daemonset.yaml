# `rdmameter watch` on each RDMA node of a Kubernetes cluster. Set the hosts, the image and the device plugin's resource.
# The names must be the nodes' own, and resolve on them. After a change to the list, restart the DaemonSet.
apiVersion: v1
kind: ConfigMap
metadata: {name: rdmameter-watch}
data:
  hosts: |
    node[001-512]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: rdmameter-watch}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: rdmameter-watch}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rdmameter-watch}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9510"}
    spec:
      hostNetwork: true  # RoCE needs the host's addresses, and peers find the agent by the node's name
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists
      containers:
        - name: watch
          image: registry.example/rdmameter:0.1.0  # any image with rdmameter-watch and ibverbs-providers
          command: [rdmameter, watch, --hosts, /etc/rdmameter/hosts, --name, $(NODE), --listen, ":9510"]
          env:
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: metrics, containerPort: 9510}
            - {name: hello, containerPort: 9510, protocol: UDP}
          readinessProbe:
            tcpSocket: {port: metrics}
          resources:
            requests: {cpu: 50m, memory: 32Mi}
            # No limit on CPU: a throttled agent answers late.
            limits: {memory: 512Mi, rdma/hca_shared_devices: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL], add: [IPC_LOCK]}
          volumeMounts:
            - {name: hosts, mountPath: /etc/rdmameter, readOnly: true}
      volumes:
        - name: hosts
          configMap: {name: rdmameter-watch}
