name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  list:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      steps: ${{ steps.list.outputs.steps }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
      - id: list
        run: |
          steps=$(cargo xtask test --list)
          echo "steps=$steps" >> "$GITHUB_OUTPUT"

  test:
    needs: list
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        step: ${{ fromJSON(needs.list.outputs.steps) }}
    steps:
      - uses: actions/checkout@v4
        # The release's programs are read from the history.
        with:
          fetch-depth: 0
      - uses: ./.github/actions/set-up
      - run: cargo xtask test "$STEP"
        env:
          STEP: ${{ matrix.step }}
