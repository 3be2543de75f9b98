# Jobs that share Go's module and build caches. Set the host and the path, and give each job a --group.
#
# The preset's own file says what it leaves open. A tainted job keeps the module proxy here, which may
# fetch any module that it is asked for.
version: 1
network:
  allow: [registry.example.com]
volumes:
  - path: /var/cache/go
    name: go
    preset: go
    foreign: taint
    trust: [release]
tainted:
  allow: [registry.example.com]
