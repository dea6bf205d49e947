version: "2"
linters:
  default: standard
  enable: [depguard, errorlint, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    misspell:
      locale: UK
      mode: restricted
      ignore-rules: [color, center, initialize, synchronize, license, analyze, canceled, optimize]
    nolintlint:
      require-explanation: true
      require-specific: true
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    depguard:
      rules:
        leaves:
          files: ["**/config/*.go", "**/timeline/*.go", "**/bufpool/*.go", "**/backend/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/gpuyard/gpuyard/internal/backends
            - github.com/gpuyard/gpuyard/internal/errclass
            - github.com/gpuyard/gpuyard/internal/launcher
            - github.com/gpuyard/gpuyard/internal/order
            - github.com/gpuyard/gpuyard/internal/progress
            - github.com/gpuyard/gpuyard/internal/textfile
          deny:
            - {pkg: github.com/gpuyard/gpuyard, desc: "this package imports nothing else of gpuyard"}
        backends:
          files: ["**/backend/*/*.go", "**/backend/internal/**/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/gpuyard/gpuyard/backend, github.com/gpuyard/gpuyard/internal/dl]
          deny:
            - {pkg: github.com/gpuyard/gpuyard, desc: "a backend imports only the backend contract"}
        library:
          files: ["**/{devmgr,group,ops}/*.go", "**/internal/**/*.go", "!**/cmd/**", "!$test"]
          deny:
            - {pkg: github.com/gpuyard/gpuyard/inspect, desc: "imports point downwards"}
            - {pkg: github.com/prometheus, desc: "programs that import devmgr must stay light"}
        beneath-devmgr:
          files: ["**/internal/{driver,engine,errclass,geometry,job,mpi,order,outfile,progress,record,selection,stream}/*.go", "!$test"]
          deny:
            - {pkg: github.com/gpuyard/gpuyard/devmgr, desc: "devmgr is built from this package"}
        beneath-stream:
          files: ["**/internal/{driver,errclass,geometry,order,outfile,progress,record,selection}/*.go", "!$test"]
          deny:
            - {pkg: github.com/gpuyard/gpuyard/internal/stream, desc: "streams are built from this package"}
        contract-only:
          files: ["**/internal/{driver,geometry}/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/gpuyard/gpuyard/backend$, github.com/gpuyard/gpuyard/internal/errclass]
        no-backend-by-name:
          files: ["**/{devmgr,group,ops}/*.go", "**/internal/{engine,order,record,stream}/*.go", "!$test"]
          deny:
            - {pkg: github.com/gpuyard/gpuyard/backend/, desc: "ask a device what it can do, through internal/driver"}
        c-library:
          files: ["**/capi/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - C
            - github.com/gpuyard/gpuyard/config$
            - github.com/gpuyard/gpuyard/devmgr$
            - github.com/gpuyard/gpuyard/inspect$
            - github.com/gpuyard/gpuyard/internal/engine$
            - github.com/gpuyard/gpuyard/internal/native$
        cli-only:
          files: ["$all", "!**/cmd/**"]
          deny:
            - {pkg: github.com/spf13/cobra, desc: "only devctl links this"}
            - {pkg: github.com/NVIDIA/go-nvml, desc: "only devctl links this"}
            - {pkg: golang.org/x/term, desc: "only devctl links this"}
            - {pkg: github.com/charmbracelet, desc: "only devctl links this"}
            - {pkg: charm.land, desc: "only devctl links this"}
        viper:
          files: ["$all", "!**/config/*.go"]
          deny:
            - {pkg: github.com/spf13/viper, desc: "viper lives in config only"}
  exclusions:
    rules:
      # These methods forward to the ones of the same name, which package backend documents.
      - {path: ^internal/driver/, linters: [revive], text: "exported method .* should have comment"}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
