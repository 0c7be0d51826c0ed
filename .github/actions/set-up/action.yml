name: set up
description: Installs the minimum Rust version, QEMU and Open MPI

runs:
  using: composite
  steps:
    - shell: bash
      run: |
        rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt,rust-src
        rustup default 1.95
    # xtask asks before it uses sudo, and nobody is here to answer.
    - shell: bash
      run: |
        sudo apt-get update
        sudo apt-get install -y --no-install-recommends \
          qemu-system-x86 qemu-system-arm qemu-system-misc gcc-riscv64-linux-gnu openmpi-bin libopenmpi-dev pkg-config
