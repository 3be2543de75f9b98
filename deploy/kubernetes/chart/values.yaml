image:
  # Build it with `make dist` or the Dockerfile, and push it to a registry of yours.
  repository: registry.example.com/portcullis
  tag: ""  # default: the chart's appVersion. To pin a digest, write TAG@sha256:DIGEST.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Their pods get no policy, and start even while the agent is away. So does the release's own namespace.
# A list of yours replaces this one, so keep kube-system in it.
exemptNamespaces: [kube-system]

# The agent's config, without `events` and `listen`. With this one, a pod gets a policy if it has the
# label portcullis/policy: audit or offline.
config:
  rules:
    - namespace: "*"
      choices:
        audit: {mode: audit}
        offline: {}

# More files beside it, for rules to name: {FILE: POLICY}. A CA for upstream_ca can be one of them.
policies: {}

# The names of Secrets in the release's namespace. A credential's `from` is /run/credentials/SECRET/KEY.
credentials: []

# The names of two more such Secrets, each with a key `uri`.
fleet:
  # What `portcullis fleet add-node --pool NAME` prints. Its other keys, such as a CA, are files in /run/fleet.
  secret: ""
  # What `portcullis fleet add-user --operator NAME` prints, for `kubectl portcullis`. No node gets it.
  operatorSecret: ""

node:
  # Turn NRI on and have the runtime call the gate, so that no pod starts while the agent is away. It
  # edits the config of containerd or CRI-O and restarts that. Turning it off, or uninstalling, undoes it.
  configure: false
  # What a node whose kernel cannot enforce does with a pod that has a policy: refuse, or allow.
  ifUnable: refuse
  # The key of a taint that your new nodes start with. It is taken off each once its agent is ready.
  # For that, a container beside the agent gets the right to patch nodes.
  startupTaint: ""
  nriSocket: /var/run/nri/nri.sock
  kubeletDir: /var/lib/kubelet

# On the node's own network. With a PodMonitor it is the node's address, and otherwise loopback.
port: 9474

resources:
  requests: {cpu: 20m, memory: 256Mi}
priorityClassName: system-node-critical
nodeSelector: {kubernetes.io/os: linux}
affinity: {}
tolerations:
  - operator: Exists
maxUnavailable: 1

podLabels: {}
# The first lets the agent start where the runtime requires its plugin.
podAnnotations:
  portcullis/tolerate-missing-plugin: "true"

# Both need the Prometheus operator.
podMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}

# Whether `helm uninstall` takes everything out of each node's kernel. The stores stay.
cleanUp: true
