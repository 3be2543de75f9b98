# Shared caches for jobs that run under `portcullis run --config`, or in containers. It works on both
# file back ends. Branches fill the caches, and everything else works on a private copy of them.
#
# Set the hosts, the paths and the repository. Give each job its ref, and a group to match:
#
#     portcullis run --config private-caches.yaml --label repository=acme/app --label ref=$REF \
#         --group git.example.com/acme/app:$REF -- ./build
#
# What this leaves open, besides what the presets do:
#  - Whoever can push a branch is trusted by every job. To narrow that, name the branches in both
#    `trust` and the rule.
#  - What a pull request downloads or compiles is not kept for its next job.
version: 1

rules:
  - labels: {ref: "refs/heads/**"}
    policy:
      network: &network
        allow: [registry.example.com, git.example.com]
      tainted: &tainted
        allow: [registry.example.com]
      volumes:
        - {path: /var/cache/npm, name: npm, preset: npm, foreign: taint,
           trust: &branches ["git.example.com/acme/app:refs/heads/**"]}
        - {path: /var/cache/pip, name: pip, preset: pip, foreign: taint, trust: *branches}
        - {path: /var/cache/ccache, name: ccache, preset: ccache, foreign: taint, trust: *branches}
        - {path: /srv/mirror.git, name: mirror, preset: git-mirror, foreign: taint, trust: *branches}

default:
  network: *network
  tainted: *tainted
  volumes:
    - {path: /var/cache/npm, name: npm, preset: npm, foreign: taint, trust: *branches, write: private}
    - {path: /var/cache/pip, name: pip, preset: pip, foreign: taint, trust: *branches, write: private}
    - {path: /var/cache/ccache, name: ccache, preset: ccache, foreign: taint, trust: *branches,
       write: private}
    - {path: /srv/mirror.git, name: mirror, preset: git-mirror, foreign: taint, trust: *branches,
       write: private}
