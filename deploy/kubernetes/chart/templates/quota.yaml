{{- if hasPrefix "system-" .Values.priorityClassName }}
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "portcullis.selector" . | nindent 4 }}
{{ include "portcullis.quota" . }}
{{- end }}
