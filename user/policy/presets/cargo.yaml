# Cargo's home directory, CARGO_HOME.
#
# What this leaves open:
#  - Cargo's locks and its record of what was last used are ignored, since every run writes them.
#    Jobs can leave notes there.
#  - Names within a registry's or a repository's directory are not checked.
#  - Cargo checks a crate when it downloads it, and not again. So a trusted writer can change the
#    sources that a later job builds, build scripts included.
#  - Running a program that an earlier job has installed in bin is an alert. If jobs are meant to
#    share those, add `paths: [{match: bin, exec: none}]`.
ignore: [".package-cache*", ".global-cache*", "*/CACHEDIR.TAG"]
expect:
  - .package-cache*
  - .global-cache*
  - .crates*
  - bin
  - registry*/CACHEDIR.TAG
  - registry/index/*-*
  - registry/cache/*-*/*.crate
  - registry/src/*-*/*-[0-9]*
  - git*/CACHEDIR.TAG
  - git/db/*-*
  - git/checkouts/*-*
exec: alert
paths:
  # These can name programs for Cargo or a shell to run, and other registries.
  - {match: [config, config.toml, credentials, credentials.toml, env], foreign: taint, trust: nobody}
