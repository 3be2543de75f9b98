# Adds the gate to a base spec: ctr oci spec | jq -f add-gate.jq
#
# The limits and the cgroup are ctr's own, and no default for a pod. Where the gate has not been
# installed the hook does nothing, so that the agent's own pod can come first.
del(.process.rlimits, .linux.cgroupsPath)
| .hooks.createRuntime += [{
    path: "/bin/sh",
    args: ["sh", "-c", "gate=/var/lib/portcullis/gate/portcullis-gate; [ ! -x $gate ] || exec $gate"]
  }]
