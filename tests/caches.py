# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The shipped policies and configs, fitted to the lab, and a git server."""

import os
from pathlib import Path

from lab import packages
from lab.system import sh

DEPLOY = Path(__file__).parents[1] / "deploy"
GIT_HOST = "git.example.test"
GIT = "git -c user.name=ci -c user.email=ci@example.test"


def fitted(name, caches):
    """A copy of deploy/`name`, whose volumes lie in the directory `caches`."""
    text = (DEPLOY / name).read_text().replace("registry.example.com", packages.HOST)
    text = text.replace("git.example.com", GIT_HOST)
    copy = Path(os.path.basename(name)).resolve()
    copy.write_text(text.replace("/var/cache/", f"{caches}/").replace("/srv/", f"{caches}/"))
    return copy


class Origin:
    """A repository on the lab's web server."""

    def __init__(self, www):
        self.path, self.url = www / "app.git", f"http://{GIT_HOST}/{www.name}/app.git"
        sh("git", "init", "--bare", "--initial-branch=main", self.path)
        self.commit("refs/heads/main")

    def git(self, *words, **options):
        return sh(*GIT.split(), "-C", self.path, *words, **options).strip()

    def commit(self, ref, **files):
        blobs = {
            name: self.git("hash-object", "-w", "--stdin", input=t) for name, t in files.items()
        }
        tree = self.git(
            "mktree", input="".join(f"100644 blob {b}\t{n}\n" for n, b in blobs.items())
        )
        parents = self.git("for-each-ref", "--format=-p %(objectname)", "refs/heads/main").split()
        self.git("update-ref", ref, self.git("commit-tree", "-m", ref, *parents, tree))
        self.git("update-server-info")

    def mirror(self, path):
        """Made outside any session, as the preset asks."""
        sh("git", "clone", "--mirror", "--no-local", self.path, path)
        sh("git", "-C", path, "remote", "set-url", "origin", self.url)
