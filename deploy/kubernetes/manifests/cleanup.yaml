# Generated from the chart by 'make manifests'.
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: portcullis-cleanup
  namespace: portcullis
spec:
  hard: {pods: "100000"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: portcullis-cleanup
  namespace: portcullis
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: portcullis-cleanup
  namespace: portcullis
rules:
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [portcullis-cleanup], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: portcullis-cleanup
  namespace: portcullis
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: portcullis-cleanup}
subjects:
  - {kind: ServiceAccount, name: portcullis-cleanup, namespace: portcullis}
---
# A pod on each node is ready once that node is clean. Helm waits only for jobs, so one watches them.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: portcullis-cleanup
  namespace: portcullis
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: portcullis
      app.kubernetes.io/instance: portcullis
      app.kubernetes.io/component: cleanup
  template:
    metadata:
      labels:
        app.kubernetes.io/name: portcullis
        app.kubernetes.io/instance: portcullis
        app.kubernetes.io/component: cleanup
      annotations: {"portcullis/tolerate-missing-plugin":"true"}
    spec:
      # It needs no network plugin to start, and its probes stay on loopback.
      hostNetwork: true
      priorityClassName: "system-node-critical"
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"operator":"Exists"}]
      imagePullSecrets: []
      enableServiceLinks: false
      hostPID: true
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 0
      initContainers:
        - name: unload
          image: "registry.example.com/portcullis:0.3.0"
          imagePullPolicy: IfNotPresent
          command: [portcullis-cleanup, node]
          env:
            - {name: PORTCULLIS_HOST_CGROUPS, value: "1"}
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
        - name: done
          image: "registry.example.com/portcullis:0.3.0"
          imagePullPolicy: IfNotPresent
          command: [sleep, infinity]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL]}
      volumes:
        # Pinned here, the policies outlast the agent.
        - {name: pins, hostPath: {path: /sys/fs/bpf, type: Directory}}
        # The pods' cgroups, to attach to, freeze and kill.
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        # The store, the last good config, and the gate.
        - {name: state, hostPath: {path: /var/lib/portcullis, type: DirectoryOrCreate}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: portcullis-cleanup
  namespace: portcullis
spec:
  template:
    metadata:
      annotations: {"portcullis/tolerate-missing-plugin":"true"}
    spec:
      # It needs no network plugin to start, and its probes stay on loopback.
      hostNetwork: true
      priorityClassName: "system-node-critical"
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"operator":"Exists"}]
      imagePullSecrets: []
      enableServiceLinks: false
      serviceAccountName: portcullis-cleanup
      restartPolicy: OnFailure
      containers:
        - name: await
          image: "registry.example.com/portcullis:0.3.0"
          imagePullPolicy: IfNotPresent
          command: [portcullis-cleanup, await, portcullis-cleanup]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL]}
