{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson .Values.podMonitor.labels }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "portcullis.selector" . | nindent 6 }}
      app.kubernetes.io/component: agent
  podMetricsEndpoints:
    - port: metrics
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson .Values.alerts.labels }}
spec:
  {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
