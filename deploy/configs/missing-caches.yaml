# Shared caches for jobs of any kind, those of a CI runner included. It needs the hooks back end.
# Every job adds to the caches, and sees only what its own group or a branch has put there. Git cannot
# do without a part of a repository, so only branches write to the mirror.
#
# Set the hosts, the paths and the repository. A CI runner's jobs get their groups by themselves; for
# those, write `job: {ref: "refs/heads/**", fork: "false"}` in place of `labels`. Under `run`:
#
#     portcullis run --config missing-caches.yaml --label repository=acme/app --label ref=$REF \
#         --group git.example.com/acme/app:$REF -- ./build
#
# What this leaves open, besides what the presets do:
#  - Whoever can push a branch is trusted by every job.
#  - A pull request can delete entries, or make them miss. Later jobs are then slower.
#    `portcullis volume quarantine --missed npm` clears the entries that npm does not replace.
version: 1

volumes:
  - {path: /var/cache/npm, name: npm, preset: npm, foreign: miss,
     trust: &branches ["git.example.com/acme/app:refs/heads/**"]}
  - {path: /var/cache/pip, name: pip, preset: pip, foreign: miss, trust: *branches}
  - {path: /var/cache/ccache, name: ccache, preset: ccache, foreign: miss, trust: *branches}

rules:
  - labels: {ref: "refs/heads/**"}
    policy:
      network: &network
        allow: [registry.example.com, git.example.com]
      tainted: &tainted
        allow: [registry.example.com]
      volumes:
        - {path: /srv/mirror.git, name: mirror, preset: git-mirror, foreign: taint, trust: *branches}

default:
  network: *network
  tainted: *tainted
  volumes:
    - {path: /srv/mirror.git, name: mirror, preset: git-mirror, foreign: taint, trust: *branches,
       write: deny}
