# npm's cache: the directory that `npm config get cache` prints.
#
# What this leaves open:
#  - _logs is ignored, since npm lists and prunes it in every run. Jobs can leave notes there.
#  - Only the first digits of a digest are checked, so a note can be a name that begins like one.
#  - npm checks a package against the lock file. Without one, it believes the cache's index, so a
#    trusted writer can give it any package.
#  - npx runs what an earlier job has installed under _npx, with no check. `exec` is off there, so
#    that is as safe as the volume's `trust`.
ignore: [_logs, _update-notifier-last-checked, _cacache/_lastverified]
expect:
  - _cacache/content-v2/sha*/[0-9a-f][0-9a-f]/[0-9a-f][0-9a-f]/[0-9a-f][0-9a-f][0-9a-f][0-9a-f]*
  - _cacache/index-v5/[0-9a-f][0-9a-f]/[0-9a-f][0-9a-f]/[0-9a-f][0-9a-f][0-9a-f][0-9a-f]*
  - _cacache/tmp
  - _cacache/_lastverified
  - _logs/*.log
  - _npx/[0-9a-f][0-9a-f][0-9a-f][0-9a-f]*
  - _update-notifier-last-checked
exec: alert
paths:
  - {match: [_npx], exec: none}
