# ccache's directory, CCACHE_DIR.
#
# What this leaves open:
#  - The counters, their locks and tmp are ignored, since every compilation uses them. Jobs can leave
#    notes there, and one that guesses a temporary name can change another's output.
#  - The last part of a name is not checked, so a note can be a file's name beside the results.
#  - ccache lists a directory when it cleans up, and so takes all the names in it. Where groups share
#    a cache, set max_size to 0 and run `ccache --evict-older-than` from a job of its own.
#  - Nothing checks a cached object, so a trusted writer can put any code in a build.
ignore: ["?/stats*", "?/?/stats*", "?/CACHEDIR.TAG", CACHEDIR.TAG, lock, tmp]
expect:
  - "[0-9a-f]/[0-9a-f]/*"
  - "[0-9a-f]/stats*"
  - "[0-9a-f]/CACHEDIR.TAG"
  - CACHEDIR.TAG
  - lock
  - tmp
exec: alert
paths:
  # It can name a program for ccache to run. Write it from outside any session.
  - {match: [ccache.conf], foreign: taint, trust: nobody}
