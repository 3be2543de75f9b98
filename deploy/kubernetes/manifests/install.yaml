# Generated from the chart by 'make manifests'.
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: portcullis
  namespace: portcullis
  labels:
    app.kubernetes.io/name: portcullis
    app.kubernetes.io/instance: portcullis
spec:
  hard: {pods: "100000"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: portcullis
  namespace: portcullis
  labels:
    app.kubernetes.io/name: portcullis
    app.kubernetes.io/instance: portcullis
data:
  agent.yaml: |
    listen: 127.0.0.1:9474
    rules:
    - choices:
        audit:
          mode: audit
        offline: {}
      namespace: '*'
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: portcullis
  namespace: portcullis
  labels:
    app.kubernetes.io/name: portcullis
    app.kubernetes.io/instance: portcullis
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: portcullis
      app.kubernetes.io/instance: portcullis
      app.kubernetes.io/component: agent
  # A node has one agent at a time. Its pods' policies hold in between.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: portcullis
        app.kubernetes.io/instance: portcullis
        app.kubernetes.io/component: agent
      annotations: {"kubectl.kubernetes.io/default-container":"agent","portcullis/tolerate-missing-plugin":"true"}
    spec:
      # It needs no network plugin to start, and its probes stay on loopback.
      hostNetwork: true
      priorityClassName: "system-node-critical"
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"operator":"Exists"}]
      imagePullSecrets: []
      enableServiceLinks: false
      # The runtime names sandboxes by the node's process ids.
      hostPID: true
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 10
      initContainers:
        - name: gate
          image: "registry.example.com/portcullis:0.3.0"
          imagePullPolicy: IfNotPresent
          command: ["portcullis-node","prepare","false","kube-system","portcullis"]
          resources: {"requests":{"cpu":"20m","memory":"256Mi"}}
          securityContext:
            readOnlyRootFilesystem: true
            # The runtimes' default profiles refuse other namespaces, or writes to /sys/fs/bpf.
            appArmorProfile: {type: Unconfined}
            seccompProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            capabilities:
              drop: [ALL]
              add:
                - BPF              # programs and maps
                - PERFMON          # tracing programs
                - NET_ADMIN        # cgroup programs, and ending refused connections
                - NET_RAW          # replies to denied DNS questions
                - SYS_ADMIN        # entering a pod's and the node's namespaces, and fanotify
                - SYS_CHROOT       # seeing their files from their own roots
                - SYS_PTRACE       # opening the namespaces of other users' processes
                - DAC_OVERRIDE     # volumes of other users
                - DAC_READ_SEARCH  # finding a volume by its handle
          volumeMounts:
            - {name: pins, mountPath: /sys/fs/bpf}
            - {name: cgroups, mountPath: /sys/fs/cgroup}
            - {name: state, mountPath: /var/lib/portcullis}
      containers:
        - name: agent
          image: "registry.example.com/portcullis:0.3.0"
          imagePullPolicy: IfNotPresent
          command:
            - portcullis
            - agent
            - --config=/etc/portcullis/agent.yaml
            - --nri=/run/nri/nri.sock
            - --kubelet-dir=/var/lib/kubelet
            - "--exempt=kube-system"
            - "--exempt=portcullis"
          env:
            - {name: PORTCULLIS_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: PORTCULLIS_HOST_CGROUPS, value: "1"}
            - {name: SQLITE_TMPDIR, value: /var/lib/portcullis}
          ports:
            - {name: metrics, containerPort: 9474}
          startupProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
          # Not /healthz: a restart mends no full disk.
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /metrics}
            periodSeconds: 30
            timeoutSeconds: 20
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {"requests":{"cpu":"20m","memory":"256Mi"}}
          securityContext:
            readOnlyRootFilesystem: true
            # The runtimes' default profiles refuse other namespaces, or writes to /sys/fs/bpf.
            appArmorProfile: {type: Unconfined}
            seccompProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            capabilities:
              drop: [ALL]
              add:
                - BPF              # programs and maps
                - PERFMON          # tracing programs
                - NET_ADMIN        # cgroup programs, and ending refused connections
                - NET_RAW          # replies to denied DNS questions
                - SYS_ADMIN        # entering a pod's and the node's namespaces, and fanotify
                - SYS_CHROOT       # seeing their files from their own roots
                - SYS_PTRACE       # opening the namespaces of other users' processes
                - DAC_OVERRIDE     # volumes of other users
                - DAC_READ_SEARCH  # finding a volume by its handle
          volumeMounts:
            - {name: pins, mountPath: /sys/fs/bpf}
            - {name: cgroups, mountPath: /sys/fs/cgroup}
            - {name: state, mountPath: /var/lib/portcullis}
            - {name: nri, mountPath: /run/nri, readOnly: true}
            - {name: config, mountPath: /etc/portcullis, readOnly: true}
      volumes:
        # Pinned here, the policies outlast the agent.
        - {name: pins, hostPath: {path: /sys/fs/bpf, type: Directory}}
        # The pods' cgroups, to attach to, freeze and kill.
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        # The store, the last good config, and the gate.
        - {name: state, hostPath: {path: /var/lib/portcullis, type: DirectoryOrCreate}}
        # The directory, since the runtime makes its socket anew when it restarts.
        - {name: nri, hostPath: {path: "/var/run/nri", type: DirectoryOrCreate}}
        - {name: config, configMap: {name: portcullis}}
