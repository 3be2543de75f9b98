# Jobs that share Cargo's home directory. Set the host and the path, and give each job a --group.
#
# The preset's own file says what it leaves open. A tainted job keeps the registry here, and with a token
# it can publish there.
version: 1
network:
  allow: [registry.example.com]
volumes:
  - path: /var/cache/cargo
    name: cargo
    preset: cargo
    foreign: taint
    trust: [release]
tainted:
  allow: [registry.example.com]
