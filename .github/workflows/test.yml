name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 75
    container:
      image: python:3.11-bookworm
      # Slurm and some operators run in network namespaces.
      options: --privileged
    env:
      UV_TORCH_BACKEND: cpu
      XDG_CACHE_HOME: /var/cache
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: /var/cache/clusterfit
          key: controllers-${{ hashFiles('tests/rig/controllers/go/*/go.*') }}
      - run: bash .ci/run
