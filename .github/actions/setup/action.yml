name: Set up
description: Install Go, and the tools that the Makefile's targets call.

runs:
  using: composite
  steps:
    - uses: actions/setup-go@v6
      with:
        go-version: "1.26"
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
    - shell: bash
      run: hack/tools.sh >>"$GITHUB_PATH"
