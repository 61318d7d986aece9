name: tenterhook
description: Check the webhooks of a release from its manifests, or install it on kind and drill it.

inputs:
  command:
    description: diagnose, which needs no cluster, or drill.
    default: diagnose
  files:
    description: The release's manifests, a file or directory on each line.
  namespace:
    description: The namespace of the chart, and of the objects that name none.
  output:
    description: text, json or, for diagnose, sarif.
  output-file:
    description: A file that takes the output in place of the log.
  platform:
    description: "diagnose: kubernetes or openshift."
  chart:
    description: "drill: the release's chart, in place of files."
  values:
    description: "drill: values files for the chart, one on each line."
  load-images:
    description: "drill: images to load, a name in Docker or an archive on each line."
  with:
    description: "drill: manifests to install first, one on each line."
  from:
    description: "drill: the old chart, or the old manifests one on each line."
  objects:
    description: "drill: objects to store before the upgrade, a file or directory on each line."
  fail-on:
    description: "drill: broken, fixed or never."
  kubernetes:
    description: "drill: a version, as in 1.33, 1.33.4 or latest."
  junit:
    description: "drill: a file for the results as JUnit."
  artifacts:
    description: "drill: a directory for the objects, events and logs of failures."
  args:
    description: Any other arguments, one on each line, as in --patience=1m.

runs:
  using: composite
  steps:
    - name: Build tenterhook
      shell: bash
      run: go build -C "$GITHUB_ACTION_PATH" -buildvcs=false -o "$RUNNER_TEMP/tenterhook-action/tenterhook" ./cmd/tenterhook
      env:
        # The job's own Go stays as it is, and its settings are not meant for this.
        GOTOOLCHAIN: auto
        GOFLAGS: -mod=readonly
        GOWORK: "off"
        GOOS: ""
        GOARCH: ""
    - name: Run tenterhook
      shell: bash
      run: PATH="$RUNNER_TEMP/tenterhook-action:$PATH" "$GITHUB_ACTION_PATH/hack/action.sh"
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_FILES: ${{ inputs.files }}
        INPUT_NAMESPACE: ${{ inputs.namespace }}
        INPUT_OUTPUT: ${{ inputs.output }}
        INPUT_OUTPUT_FILE: ${{ inputs.output-file }}
        INPUT_PLATFORM: ${{ inputs.platform }}
        INPUT_CHART: ${{ inputs.chart }}
        INPUT_VALUES: ${{ inputs.values }}
        INPUT_LOAD_IMAGES: ${{ inputs.load-images }}
        INPUT_WITH: ${{ inputs.with }}
        INPUT_FROM: ${{ inputs.from }}
        INPUT_OBJECTS: ${{ inputs.objects }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_KUBERNETES: ${{ inputs.kubernetes }}
        INPUT_JUNIT: ${{ inputs.junit }}
        INPUT_ARTIFACTS: ${{ inputs.artifacts }}
        INPUT_ARGS: ${{ inputs.args }}
