version: "2"

run:
  timeout: 15m

linters:
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - ginkgolinter
    - gocritic
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      dot-import-whitelist:
        - github.com/onsi/ginkgo/v2
        - github.com/onsi/gomega
    # Imports point one way: cmd, suites > harness > scenarios > fixtures > core.
    depguard:
      rules:
        core:
          files: ["**/core/**", "**/internal/{backend,lists,podspec,prose,report,rollout,sample}/**"]
          list-mode: lax
          allow: [github.com/tenterhook/tenterhook/core, github.com/tenterhook/tenterhook/internal]
          deny:
            - { pkg: github.com/tenterhook/tenterhook, desc: core cannot know which scenario is running }
            - { pkg: github.com/onsi, desc: core has no test dependencies }
            - { pkg: sigs.k8s.io/kind, desc: core starts no cluster }
            - { pkg: sigs.k8s.io/e2e-framework, desc: core has no test dependencies }
            - { pkg: go.etcd.io, desc: core starts no cluster }
        plan:
          files: ["**/core/plan/*.go", "!$test"]
          deny:
            - { pkg: github.com/tenterhook/tenterhook, desc: a plan is plain data }
        server:
          files: ["**/fixtures/server/*.go", "!$test"]
          allow: [$gostd]
        fixtures:
          files: ["**/fixtures/**", "!$test"]
          deny:
            - { pkg: github.com/tenterhook/tenterhook/scenarios, desc: scenarios import fixtures }
        below-harness:
          files: ["**/fixtures/**", "**/scenarios/**", "!$test"]
          deny:
            - { pkg: github.com/tenterhook/tenterhook/harness, desc: the harness imports these }
        replay:
          files: ["**/scenarios/replay/*.go", "!**/{scope,cure,report}.go", "!$test"]
          deny:
            - { pkg: github.com/tenterhook/tenterhook/core/diagnose, desc: a replay is built from evidence and not from its diagnosis }
        no-local:
          files: ["**/harness/*.go", "**/harness/kind/**", "**/harness/existing/**", "**/harness/specs/**", "**/harness/e2e/**", "!$test"]
          deny:
            - { pkg: github.com/tenterhook/tenterhook/harness/local, desc: one back end does not pull in another }
            - { pkg: go.etcd.io, desc: one back end does not pull in another }
        no-kind:
          files: ["**/harness/*.go", "**/harness/local/**", "**/harness/existing/**", "**/harness/specs/**", "**/harness/e2e/**", "!$test"]
          deny:
            - { pkg: github.com/tenterhook/tenterhook/harness/kind, desc: one back end does not pull in another }
            - { pkg: sigs.k8s.io/kind, desc: one back end does not pull in another }
        no-adapters:
          files: ["**/cmd/**", "**/harness/*.go", "**/scenarios/**", "!$test"]
          deny:
            - { pkg: github.com/onsi, desc: only the adapters assert }
            - { pkg: sigs.k8s.io/e2e-framework, desc: only the adapters assert }
            - { pkg: github.com/tenterhook/tenterhook/harness/specs, desc: the CLI links no adapter }
            - { pkg: github.com/tenterhook/tenterhook/harness/e2e, desc: the CLI links no adapter }
  exclusions:
    presets: [std-error-handling]
    rules:
      - { linters: [revive], text: dot-imports }

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/tenterhook/tenterhook]
