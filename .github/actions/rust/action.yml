# The one place that pins the toolchain, so that a new lint cannot fail an unchanged tree.
# A rust-toolchain.toml would also make every checkout download it, which an offline build cannot.
name: Rust
description: Installs the pinned toolchain as the default
inputs:
  target:
    description: A target to add to the runner's own
    default: ""
runs:
  using: composite
  steps:
    - shell: bash
      env:
        TOOLCHAIN: 1.95.0
        TARGET: ${{ inputs.target }}
      run: |
        rustup toolchain install "$TOOLCHAIN" --profile minimal --component clippy,rustfmt ${TARGET:+--target "$TARGET"}
        rustup default "$TOOLCHAIN"
