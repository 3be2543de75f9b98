# Jobs that share a git mirror. Set the host and the path, and give each job a --group.
#
# The preset's own file says what it leaves open. A tainted job keeps the git server here, and with a token
# it can push there.
version: 1
network:
  allow: [git.example.com]
volumes:
  - path: /srv/mirror.git
    name: mirror
    preset: git-mirror
    foreign: taint
    trust: [release]
tainted:
  allow: [git.example.com]
