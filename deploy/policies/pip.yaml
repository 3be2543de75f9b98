# Jobs that share pip's cache. Set the host and the path, and give each job a --group.
#
# What this leaves open:
#  - selfcheck is ignored, since any pip may read it. Jobs can leave notes there.
#  - The last part of a name is not checked, so a note can be a file's name beside the digests. Who
#    lists that directory is still tainted.
#  - A wheel that another job built is installed all the same, with no check of its content. The
#    taint narrows only this job: what it then deploys or uploads carries the wheel on.
#  - A tainted job keeps the index.
version: 1
network:
  allow: [registry.example.com]
volumes:
  - path: /var/cache/pip
    name: pip
    foreign: taint
    trust: [release]
    ignore: [selfcheck]
    expect:
      - http/[0-9a-f]/[0-9a-f]/[0-9a-f]/[0-9a-f]/[0-9a-f]/*
      - http-v2/[0-9a-f]/[0-9a-f]/[0-9a-f]/[0-9a-f]/[0-9a-f]/*
      - wheels/[0-9a-f][0-9a-f]/[0-9a-f][0-9a-f]/[0-9a-f][0-9a-f]/*
      - selfcheck
tainted:
  allow: [registry.example.com]
