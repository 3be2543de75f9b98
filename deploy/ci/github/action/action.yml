name: portcullis
description: Run the rest of the job under a kernel-enforced egress policy, and sum up what it did.
branding:
  icon: shield
  color: gray-dark

inputs:
  policy:
    description: The policy's path in the repository. For a pull request it is read from the base commit.
    default: .github/portcullis.yaml
  policy-ref:
    description: A branch, tag or commit to read the policy from, whatever the event.
    default: ""
  audit:
    description: Deny nothing, record what would have been denied, and suggest a policy.
    default: "false"
  fail-on-deny:
    description: Fail the job if something was denied, or events were lost.
    default: "false"
  fail-on-taint:
    description: Fail the job if it was tainted, or events were lost.
    default: "false"
  lock-down:
    description: Keep steps from undoing the policy with sudo or Docker. It is for a machine that runs one job.
    default: "false"
  may-mount:
    description: With lock-down, more directories of the host that containers may mount, one on each line.
    default: ""
  archive:
    description: The URL of an archive from `make dist`, to use in place of a build.
    default: ""
  archive-sha256:
    description: That archive's SHA-256.
    default: ""
  services:
    description: The job's service containers, which join its session.
    default: ${{ toJSON(job.services) }}
  token:
    description: Reads the policy from the repository.
    default: ${{ github.token }}

outputs:
  session:
    description: The session's id.

# It starts in `pre`, ahead of the `pre` of later actions. Its `post` is then the job's last.
runs:
  using: node24
  pre: start.js
  main: start.js
  post: finish.js
