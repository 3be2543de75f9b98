# Go's module cache, GOMODCACHE, or its build cache, GOCACHE. One directory can be both.
#
# What this leaves open:
#  - Lock files and the time of the last trim are ignored, since every run may write them. Jobs can
#    leave notes there.
#  - Names within a module are not checked, and only the first digits of a digest are.
#  - Go checks a module against go.sum when it downloads it, and later only in `go mod verify`.
#    Nothing checks a cached object. So a trusted writer can put any code in a build.
#  - `go run` keeps programs in the build cache, and Go keeps other versions of itself in the module
#    cache. So `exec` is off.
#  - Go lists the build cache once a day to trim it, and so takes all the names in it.
ignore: [cache/lock, "cache/**/*.lock", trim.txt, README]
expect:
  - "[0-9a-f][0-9a-f]/[0-9a-f][0-9a-f][0-9a-f][0-9a-f]*-[ad]"
  - README
  - trim.txt
  - testexpire.txt
  - fuzz
  - cache/lock
  - cache/download/**/@v
  - cache/download/sumdb
  - cache/vcs
  - "*.*@v[0-9]*"
  - "*.*/**/*@v[0-9]*"
