name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
      - run: make lint vet
      - run: make test-unit
      - run: make vet GOOS=darwin GOARCH=arm64

  local:
    name: local, Kubernetes ${{ matrix.kubernetes }}
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        kubernetes: ["1.30.3", "1.32.3", "1.34.3", "1.37.2"]
    env:
      TENTERHOOK_KUBERNETES: ${{ matrix.kubernetes }}
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
      - run: make test

  kind:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
      - run: make test-kind test-docker test-example
