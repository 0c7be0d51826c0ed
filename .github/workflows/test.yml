name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        # The release's programs are read from the history.
        with:
          fetch-depth: 0
      - name: Install the minimum Rust version
        run: |
          rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt,rust-src
          rustup default 1.95
      # xtask asks before it uses sudo, and nobody is here to answer.
      - name: Install QEMU and Open MPI
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends \
            qemu-system-x86 qemu-system-arm qemu-system-misc openmpi-bin libopenmpi-dev pkg-config
      - run: cargo xtask test
