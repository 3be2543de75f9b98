# pip's cache: the directory that `pip cache dir` prints.
#
# What this leaves open:
#  - selfcheck is ignored, since any pip may read it. Jobs can leave notes there.
#  - The last part of a name is not checked, since pip writes under temporary names. A note can be
#    such a name.
#  - pip installs a cached download unchecked, unless the requirements give its hash. It never
#    checks a wheel that an earlier job has built. So a trusted writer can give it any package.
ignore: [selfcheck]
expect:
  - http/[0-9a-f]/[0-9a-f]/[0-9a-f]/[0-9a-f]/[0-9a-f]/*
  - http-v2/[0-9a-f]/[0-9a-f]/[0-9a-f]/[0-9a-f]/[0-9a-f]/*
  - wheels/[0-9a-f][0-9a-f]/[0-9a-f][0-9a-f]/[0-9a-f][0-9a-f]/*
  - selfcheck
exec: alert
