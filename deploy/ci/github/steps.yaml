# What GitHub's own steps need on github.com: actions/checkout, actions/cache, and uploading and
# downloading artifacts. Copy it beside your policy, and name it under `include`.
#
# The hosts are from "Self-hosted runners reference" in GitHub's docs. The runner's own needs are left
# out, since it is not under the policy. Anyone can keep data on each of these hosts.
version: 1
network:
  allow:
    - {host: github.com, shared: true}           # git
    - {host: api.github.com, shared: true}       # the default branch, and other runs' artifacts
    - {host: codeload.github.com, shared: true}  # a checkout without git
    - {host: "*.actions.githubusercontent.com", shared: true}  # caches, artifacts and OIDC tokens
    # Their content. GitHub lists all of *.blob.core.windows.net, which is every Azure customer's.
    - {host: "productionresultssa*.blob.core.windows.net", shared: true}
    # Git LFS needs github-cloud.githubusercontent.com and github-cloud.s3.amazonaws.com, and an
    # action that downloads a release needs release-assets.githubusercontent.com.
