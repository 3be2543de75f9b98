apiVersion: v2
name: portcullis
description: Kernel-enforced egress and DNS policy for pods, and who wrote what in their shared volumes.
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
