# Jobs that share npm's cache. Set the host and the path, and give each job a --group.
#
# What this leaves open:
#  - _logs is ignored, since npm lists and prunes it in every run. Jobs can leave notes there.
#  - The last part of a name is not checked, so a note can be a file's name beside the digests. Who
#    lists that directory is still tainted.
#  - npx keeps whole packages in _npx. Each raises an alert until you add it to `expect`.
#  - A tainted job keeps the registry. With a token, it can publish there.
version: 1
network:
  allow: [registry.example.com]
volumes:
  - path: /var/cache/npm
    name: npm
    foreign: taint
    trust: [release]
    ignore: [_logs, _update-notifier-last-checked, _cacache/_lastverified]
    expect:
      - _cacache/content-v2/sha*/[0-9a-f][0-9a-f]/[0-9a-f][0-9a-f]/*
      - _cacache/index-v5/[0-9a-f][0-9a-f]/[0-9a-f][0-9a-f]/*
      - _cacache/tmp
      - _cacache/_lastverified
      - _logs/*.log
      - _update-notifier-last-checked
tainted:
  allow: [registry.example.com]
