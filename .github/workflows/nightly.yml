name: nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  long:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        command: [mutate, rp2040, soak]
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
      - run: cargo xtask ${{ matrix.command }}

  fuzz:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        target: [datagram, dump, duplex, scribble]
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
      - run: cargo install --locked cargo-fuzz
      - run: cargo fuzz run -s none ${{ matrix.target }} -- -max_total_time=600
