{{- if .Values.cleanUp }}
{{- $name := printf "%s-cleanup" .Release.Name }}
# A pod on each node is ready once that node is clean. Helm waits only for jobs, so one watches them.
apiVersion: apps/v1
kind: DaemonSet
{{ include "portcullis.cleanup" . }}
spec:
  selector:
    matchLabels:
      {{- include "portcullis.selector" . | nindent 6 }}
      app.kubernetes.io/component: cleanup
  template:
    metadata:
      labels:
        {{- include "portcullis.selector" . | nindent 8 }}
        app.kubernetes.io/component: cleanup
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "portcullis.placement" . | nindent 6 }}
      hostPID: true
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 0
      initContainers:
        - name: unload
          {{- include "portcullis.image" . | nindent 10 }}
          command: [portcullis-cleanup, node]
          env:
            - {name: PORTCULLIS_HOST_CGROUPS, value: "1"}
          {{- include "portcullis.powers" . | nindent 10 }}
      containers:
        - name: done
          {{- include "portcullis.image" . | nindent 10 }}
          command: [sleep, infinity]
          {{- include "portcullis.unprivileged" . | nindent 10 }}
      volumes:
        {{- include "portcullis.volumes" . | nindent 8 }}
{{- if hasPrefix "system-" .Values.priorityClassName }}
---
apiVersion: v1
kind: ResourceQuota
{{ include "portcullis.cleanup" . }}
{{ include "portcullis.quota" . }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "portcullis.cleanup" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "portcullis.cleanup" . }}
rules:
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [{{ $name }}], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "portcullis.cleanup" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
{{ include "portcullis.cleanup" . }}
    helm.sh/hook-weight: "1"
spec:
  template:
    metadata:
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "portcullis.placement" . | nindent 6 }}
      serviceAccountName: {{ $name }}
      restartPolicy: OnFailure
      containers:
        - name: await
          {{- include "portcullis.image" . | nindent 10 }}
          command: [portcullis-cleanup, await, {{ $name }}]
          {{- include "portcullis.unprivileged" . | nindent 10 }}
{{- end }}
