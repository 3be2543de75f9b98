groups:
  - name: portcullis
    rules:
      - alert: PortcullisAgentNotReady
        expr: up{job="portcullis"} == 0 or portcullis_ready == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: New pods cannot start on this node, or a running one is not under its policy.
      - alert: PortcullisCannotEnforce
        expr: portcullis_can_enforce == 0
        labels: {severity: critical}
        annotations:
          summary: This node's kernel cannot enforce a policy. The agent's log says why.
      - alert: PortcullisContainerEscaped
        expr: increase(portcullis_events_total{type="escape"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A pod has started a container outside its policy.
      - alert: PortcullisGateMissing
        expr: portcullis_containers_ungated_total > 0
        labels: {severity: warning}
        annotations:
          summary: This node's runtime does not call the gate, so pods can start unprotected.
      - alert: PortcullisConfigRefused
        expr: portcullis_config_last_reload_successful == 0 or increase(portcullis_session_reload_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: An edit of the config is not in force.
      - alert: PortcullisEventsAtRisk
        expr: increase(portcullis_events_lost_total[15m]) > 0 or portcullis_store_failing == 1 or portcullis_output_failing == 1
        labels: {severity: warning}
        annotations:
          summary: Events have been lost, or cannot be stored or written.
      - alert: PortcullisFleetUnreachable
        expr: portcullis_fleet_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: This node cannot use the fleet's database, so it takes no orders and its URL volumes fail closed.
      - alert: PortcullisPodTainted
        expr: increase(portcullis_events_total{type="taint"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A pod has read a secret, or what an untrusted pod wrote.
