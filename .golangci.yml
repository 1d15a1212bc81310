version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocognit
    - gocritic
    - intrange
    - lll
    - misspell
    - modernize
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usetesting
  settings:
    depguard: # the layers of docs/architecture.md that the compiler does not enforce
      rules:
        features:
          files: ["**/features/*.go", "!$test"]
          deny:
            - pkg: github.com/earshot-audio/earshot/learn
        learn:
          files: ["**/learn/*.go", "!$test"]
          deny:
            - pkg: github.com/earshot-audio/earshot/audio
            - pkg: github.com/earshot-audio/earshot/auditory
            - pkg: github.com/earshot-audio/earshot/features
            - pkg: github.com/earshot-audio/earshot/sketch
        dataset:
          files: ["**/dataset/*.go", "**/events/*.go", "!$test"]
          deny:
            - pkg: github.com/earshot-audio/earshot/features
        inference:
          files: ["**/internal/detector/*.go", "!$test"]
          deny:
            - pkg: github.com/earshot-audio/earshot/dataset
            - pkg: github.com/earshot-audio/earshot/internal/augment
    lll:
      line-length: 120
      tab-width: 4
    misspell:
      ignore-rules:
        - mosquitto
    gocognit:
      min-complexity: 25
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofumpt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/earshot-audio/earshot
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  allow-parallel-runners: true
