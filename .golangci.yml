version: "2"

run:
  build-tags: [e2e, faults, fleet, sweep, vm]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - cyclop
    - depguard
    - errorlint
    - gochecknoglobals
    - gocritic
    - intrange
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - thelper
    - unconvert
    - unparam
    - usetesting
  settings:
    cyclop:
      max-complexity: 15
    depguard:
      rules:
        product:
          files: ["!$test"]
          deny:
            - pkg: github.com/stretchr/testify
              desc: it would be linked into the binaries, and forced on users of the test kit
    nolintlint:
      require-explanation: true
      require-specific: true
    thelper:
      test: {begin: false}
      benchmark: {begin: false}
      tb: {name: false, begin: false}
  exclusions:
    rules:
      # A table that is built on first use, and never changed.
      - linters: [gochecknoglobals]
        source: 'sync\.OnceValue'
      # A resource's Go type has the name that the API gives it.
      - linters: [revive]
        path: ^resources/
        text: stutters

formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/keelson-project/keelson]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
