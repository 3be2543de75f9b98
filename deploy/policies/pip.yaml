# Jobs that share pip's cache. Set the host and the path, and give each job a --group.
#
# The preset's own file says what it leaves open. A taint narrows only this job, which keeps the index:
# what it then deploys or uploads carries a foreign wheel on.
version: 1
network:
  allow: [registry.example.com]
volumes:
  - path: /var/cache/pip
    name: pip
    preset: pip
    foreign: taint
    trust: [release]
tainted:
  allow: [registry.example.com]
