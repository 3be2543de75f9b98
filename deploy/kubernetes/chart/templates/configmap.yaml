{{- $listen := printf "%s:%d" (ternary "0.0.0.0" "127.0.0.1" .Values.podMonitor.enabled) (int .Values.port) -}}
{{- $named := list .Values.config.default -}}
{{- range .Values.config.rules -}}
{{- $named = concat $named (list .policy) (values (default dict .choices)) -}}
{{- end -}}
{{- range $named -}}
{{- if and (kindIs "string" .) (not (contains "/" .)) (not (hasKey $.Values.policies .)) -}}
{{- fail (printf "the config names the policy %s, which is not among `policies`" .) -}}
{{- end -}}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "portcullis.selector" . | nindent 4 }}
data:
  agent.yaml: |
    {{- merge (dict "listen" $listen) .Values.config | toYaml | nindent 4 }}
  {{- range $file, $policy := .Values.policies }}
  {{ $file }}: |
    {{- (kindIs "string" $policy) | ternary $policy (toYaml $policy) | nindent 4 }}
  {{- end }}
