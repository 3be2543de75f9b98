# Which policy each job, container and service of this host gets. After an edit, check it with
# `portcullis agent --check`, and put it to use with `systemctl reload portcullis`.
version: 1

# For whatever no rule matches: a policy's keys, or the name of its file. This one denies nothing.
# `portcullis policy learn` drafts a real one from what it has recorded.
default:
  mode: audit

# Each policy gets these too, unless it has a volume of the same path.
volumes: []
#  - {path: /var/cache/npm, name: npm, foreign: alert}

# The first rule that matches decides.
rules: []
#  - job: {fork: "true"}
#    policy: strangers.yaml
#    fail_on_deny: true
#  - job: {ref: refs/heads/main}
#    policy: release.yaml
#    fail_on_taint: true
#  - labels: {com.example.role: monitoring}
#    exempt: true
#  - cgroup: /system.slice/builder-*.service
#    policy: builders.yaml

# "-" is the journal. Or a file in /var/log/portcullis, or none.
events: "-"

listen: 127.0.0.1:9474

# To join a fleet: what `portcullis fleet add-node` has printed. Let only root read this file then.
#fleet: postgresql://USER:PASSWORD@db.example.com/portcullis?sslmode=verify-full
