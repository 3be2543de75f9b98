{{- if .Values.node.startupTaint }}
{{- $account := printf "%s-untaint" .Release.Name }}
{{- $role := printf "%s-%s" .Release.Namespace $account }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $account }}, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $role }}}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $role }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ .Release.Namespace }}}
{{- end }}
