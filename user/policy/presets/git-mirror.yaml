# A bare repository that jobs clone from and fetch into. Make it outside any session, or run
# `portcullis volume accept` on it afterwards, since its config and hooks trust no session.
#
# What this leaves open:
#  - A trusted writer can move a branch, or store an object under a name that it does not have.
#    Check out the commit that the forge names, and keep transfer.fsckObjects on.
#  - `git gc` moves refs/replace into packed-refs, where it is as trusted as a branch. Have jobs set
#    GIT_NO_REPLACE_OBJECTS=1 if they run git in the mirror itself.
#  - On the fsnotify back end, a hook or a config that is a symlink is an alert when it is made, and
#    a warning at each start, but not when it is used.
#  - `git branch -d`, `git worktree add -b` and `git remote` rewrite the config, which then taints
#    later jobs until `portcullis volume accept mirror:config`. Have jobs do those in their own clones.
#  - The names of branches and tags are not checked, so a note can be one.
#  - FETCH_HEAD and gc's files are ignored, since any fetch may use them. Jobs can leave notes there.
#  - `git gc` rewrites the objects and refs of all writers as its own. After an incident, use
#    --exposed-to.
ignore: [FETCH_HEAD, "gc.pid*", "gc.log*"]
expect:
  - HEAD*
  - FETCH_HEAD
  - gc.pid*
  - gc.log*
  - packed-refs*
  - shallow*
  - refs
  - reftable
  - logs
  - worktrees
  - info/refs*
  - objects/[0-9a-f][0-9a-f]/[0-9a-f][0-9a-f][0-9a-f][0-9a-f]*
  - objects/[0-9a-f][0-9a-f]/tmp_obj_*
  - objects/pack/pack-*
  - objects/pack/tmp_*
  - objects/pack/.tmp-*
  - objects/pack/multi-pack-index*
  - objects/info/packs*
  - objects/info/commit-graph*
  - objects/tmp_objdir-*
  - objects/*.lock
exec: alert
paths:
  # These name programs for git to run, or make it take its config or its objects from elsewhere.
  - match:
      - hooks
      - config
      - config.worktree
      - worktrees/*/config.worktree
      - commondir
      - info/attributes
      - info/grafts
      - objects/info/alternates
      - objects/info/http-alternates
      - refs/replace
    foreign: taint
    trust: nobody
