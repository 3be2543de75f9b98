{{- define "portcullis.selector" -}}
app.kubernetes.io/name: portcullis
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "portcullis.image" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "portcullis.placement" -}}
# It needs no network plugin to start, and its probes stay on loopback.
hostNetwork: true
priorityClassName: {{ .Values.priorityClassName | quote }}
nodeSelector: {{ toJson .Values.nodeSelector }}
{{- with .Values.affinity }}
affinity: {{ toJson . }}
{{- end }}
tolerations: {{ toJson .Values.tolerations }}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
enableServiceLinks: false
{{- end }}

{{- define "portcullis.unprivileged" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  seccompProfile: {type: RuntimeDefault}
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "portcullis.powers" -}}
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
{{- end }}

{{- define "portcullis.volumes" -}}
# Pinned here, the policies outlast the agent.
- {name: pins, hostPath: {path: /sys/fs/bpf, type: Directory}}
# The pods' cgroups, to attach to, freeze and kill.
- {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
# The store, the last good config, and the gate.
- {name: state, hostPath: {path: /var/lib/portcullis, type: DirectoryOrCreate}}
{{- end }}

{{- define "portcullis.cleanup" -}}
metadata:
  name: {{ .Release.Name }}-cleanup
  namespace: {{ .Release.Namespace }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- /* GKE admits a system priority outside kube-system only where a quota names it. */}}
{{- define "portcullis.quota" -}}
spec:
  hard: {pods: "100000"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName }}]}
{{- end }}
