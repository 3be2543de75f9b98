# An example for .github/workflows/. Name the repository that you take portcullis from, and a commit.
name: build

on:
  push:
    branches: [main]
  pull_request:
  merge_group:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: example/portcullis/deploy/ci/github/action@0123456789abcdef0123456789abcdef01234567
        with:
          policy: .github/portcullis.yaml
          fail-on-deny: true
          lock-down: true
      - uses: actions/checkout@v5
      - run: make test
