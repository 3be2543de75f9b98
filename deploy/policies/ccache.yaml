# Jobs that share ccache's directory. Set the host and the path, and give each job a --group.
#
# The preset's own file says what it leaves open. A taint narrows only this job: an object that another
# job compiled is used all the same.
version: 1
network:
  allow: [registry.example.com]
volumes:
  - path: /var/cache/ccache
    name: ccache
    preset: ccache
    foreign: taint
    trust: [release]
