name: Action

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  example:
    name: The action, on the example operator
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
      - run: helm template example examples/operator/chart --namespace widgets >rendered.yaml
      - uses: ./
        with:
          files: rendered.yaml
          namespace: widgets
      - run: go run -C examples/operator ./cmd/image "$PWD/operator.tar"
      - uses: ./
        with:
          command: drill
          chart: examples/operator/chart
          load-images: operator.tar
          objects: examples/operator/e2e/testdata
          fail-on: fixed
          artifacts: artifacts
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          path: artifacts
