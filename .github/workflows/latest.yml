name: Newest Kubernetes

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  catalogue:
    name: ${{ matrix.backend }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        backend: [local, kind]
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
      - run: make catalogue BACKEND=${{ matrix.backend }} KUBERNETES=latest
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.backend }}
          path: artifacts
