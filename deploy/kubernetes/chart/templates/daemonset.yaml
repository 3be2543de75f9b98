{{- $exempt := append .Values.exemptNamespaces .Release.Namespace | uniq -}}
{{- $fleet := default dict .Values.fleet -}}
{{- if and $fleet.secret (eq $fleet.secret (default "" $fleet.operatorSecret)) -}}
{{- fail "fleet.operatorSecret must be another Secret than fleet.secret, which every node gets" -}}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "portcullis.selector" . | nindent 4 }}
  {{- if $fleet.secret }}
  annotations: {portcullis/fleet-operator: {{ quote (default "-" $fleet.operatorSecret) }}}
  {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "portcullis.selector" . | nindent 6 }}
      app.kubernetes.io/component: agent
  # A node has one agent at a time. Its pods' policies hold in between.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ .Values.maxUnavailable }}}
  template:
    metadata:
      labels:
        {{- include "portcullis.selector" . | nindent 8 }}
        app.kubernetes.io/component: agent
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations: {{ merge (dict "kubectl.kubernetes.io/default-container" "agent") .Values.podAnnotations | toJson }}
    spec:
      {{- include "portcullis.placement" . | nindent 6 }}
      # The runtime names sandboxes by the node's process ids.
      hostPID: true
      automountServiceAccountToken: false
      {{- if .Values.node.startupTaint }}
      serviceAccountName: {{ .Release.Name }}-untaint
      {{- end }}
      terminationGracePeriodSeconds: 10
      initContainers:
        - name: gate
          {{- include "portcullis.image" . | nindent 10 }}
          command: {{ concat (list "portcullis-node" "prepare" (toString (default false .Values.node.configure))) $exempt | toJson }}
          resources: {{ toJson .Values.resources }}
          {{- include "portcullis.powers" . | nindent 10 }}
      containers:
        - name: agent
          {{- include "portcullis.image" . | nindent 10 }}
          command:
            - portcullis
            - agent
            - --config=/etc/portcullis/agent.yaml
            - --nri=/run/nri/{{ base .Values.node.nriSocket }}
            - --kubelet-dir={{ .Values.node.kubeletDir }}
            {{- if eq (default "refuse" .Values.node.ifUnable) "allow" }}
            - --allow-unwatched
            {{- end }}
            {{- range $exempt }}
            - {{ printf "--exempt=%s" . | quote }}
            {{- end }}
          env:
            - {name: PORTCULLIS_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: PORTCULLIS_HOST_CGROUPS, value: "1"}
            - {name: SQLITE_TMPDIR, value: /var/lib/portcullis}
            {{- if $fleet.secret }}
            - {name: PORTCULLIS_FLEET, valueFrom: {secretKeyRef: {name: {{ quote $fleet.secret }}, key: uri}}}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.port }}}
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
          resources: {{ toJson .Values.resources }}
          {{- include "portcullis.powers" . | nindent 10 }}
            - {name: nri, mountPath: /run/nri, readOnly: true}
            - {name: config, mountPath: /etc/portcullis, readOnly: true}
            {{- range $index, $name := .Values.credentials }}
            - {name: credentials-{{ $index }}, mountPath: /run/credentials/{{ $name }}, readOnly: true}
            {{- end }}
            {{- if $fleet.secret }}
            - {name: fleet, mountPath: /run/fleet, readOnly: true}
            {{- end }}
        {{- with .Values.node.startupTaint }}
        - name: untaint
          {{- include "portcullis.image" $ | nindent 10 }}
          command: [portcullis-untaint, $(NODE), {{ quote . }}, {{ quote $.Values.port }}]
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          resources: {requests: {cpu: 1m, memory: 8Mi}}
          {{- include "portcullis.unprivileged" $ | nindent 10 }}
          volumeMounts:
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
        {{- end }}
      volumes:
        {{- if .Values.node.startupTaint }}
        - name: account
          projected:
            defaultMode: 0400
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
        {{- end }}
        {{- include "portcullis.volumes" . | nindent 8 }}
        # The directory, since the runtime makes its socket anew when it restarts.
        - {name: nri, hostPath: {path: {{ dir .Values.node.nriSocket | quote }}, type: DirectoryOrCreate}}
        - {name: config, configMap: {name: {{ .Release.Name }}}}
        {{- range $index, $name := .Values.credentials }}
        # If it is missing, that stops the pods that need it, and not the agent.
        - {name: credentials-{{ $index }}, secret: {secretName: {{ quote $name }}, defaultMode: 0400, optional: true}}
        {{- end }}
        {{- if $fleet.secret }}
        - {name: fleet, secret: {secretName: {{ quote $fleet.secret }}, defaultMode: 0400}}
        {{- end }}
