# A tag such as v1.2.3 publishes the binaries, both images and an SBOM of each. It must be the version of Cargo.toml.
# The repository variable IMAGE names where the images go, and the secrets REGISTRY_USER and REGISTRY_TOKEN log in there.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  IMAGE: ${{ vars.IMAGE }}
  VERSION: ${{ github.ref_name }}
  ROLECALL_COMMIT: ${{ github.sha }}
  SOURCE_URL: ${{ github.server_url }}/${{ github.repository }}
jobs:
  audit:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/rust
      - name: Compare the tag with Cargo.toml
        run: scripts/version.sh "$VERSION"
      - run: '"$(scripts/cargo-deny.sh)" check'

  linux:
    needs: audit
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04, cpu: x86_64}
          - {arch: arm64, runner: ubuntu-24.04-arm, cpu: aarch64}
          # These have no runner: the binary is cross-compiled, and the images are built and tested under QEMU.
          - {arch: ppc64le, runner: ubuntu-24.04, cpu: powerpc64le, packages: crossbuild-essential-ppc64el qemu-user-static}
          - {arch: s390x, runner: ubuntu-24.04, cpu: s390x, packages: crossbuild-essential-s390x qemu-user-static}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/rust
        with: {target: "${{ matrix.cpu }}-unknown-linux-gnu"}
      - run: sudo apt-get update && sudo apt-get install --yes buildah ${{ matrix.packages }}
      - name: Build and test the images
        run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" make test-images && sudo chown -R "$USER" dist
      - name: Export the images
        run: for image in slim full; do sudo buildah push "rolecall:$image" "oci-archive:$image.tar"; done && sudo chown "$USER" ./*.tar
      - uses: anchore/sbom-action@v0
        with: {image: "oci-archive:slim.tar", output-file: "dist/slim-${{ matrix.arch }}.spdx.json", upload-artifact: false}
      - uses: anchore/sbom-action@v0
        with: {image: "oci-archive:full.tar", output-file: "dist/full-${{ matrix.arch }}.spdx.json", upload-artifact: false}
      - uses: anchore/sbom-action@v0
        with: {file: Cargo.lock, output-file: "dist/ansible-operator-${{ matrix.arch }}.spdx.json", upload-artifact: false}
      - name: Push the images
        env:
          CREDENTIALS: ${{ secrets.REGISTRY_USER }}:${{ secrets.REGISTRY_TOKEN }}
        run: for image in slim full; do sudo buildah push --creds "$CREDENTIALS" "rolecall:$image" "$IMAGE:$VERSION-$image-$ARCH"; done
      - name: Keep each architecture's notices apart
        run: mv dist/crate-licenses.txt "dist/crate-licenses-$ARCH.txt"
      - uses: actions/upload-artifact@v4
        with: {name: "dist-${{ matrix.arch }}", path: dist}

  macos:
    needs: audit
    strategy:
      matrix:
        include:
          - {arch: amd64, target: x86_64-apple-darwin}
          - {arch: arm64, target: aarch64-apple-darwin}
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/rust
        with: {target: "${{ matrix.target }}"}
      - run: cargo build --locked --release --package rolecall --target ${{ matrix.target }}
      - run: mkdir dist && cp target/${{ matrix.target }}/release/ansible-operator dist/ansible-operator-darwin-${{ matrix.arch }}
      - uses: actions/upload-artifact@v4
        with: {name: "dist-darwin-${{ matrix.arch }}", path: dist}

  publish:
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: {pattern: dist-*, path: dist, merge-multiple: true}
      - name: Join the architectures under one tag
        env:
          CREDENTIALS: ${{ secrets.REGISTRY_USER }}:${{ secrets.REGISTRY_TOKEN }}
        run: |
          for image in slim full; do
            buildah manifest create "$image"
            for arch in amd64 arm64 ppc64le s390x; do
              buildah manifest add --creds "$CREDENTIALS" "$image" "docker://$IMAGE:$VERSION-$image-$arch"
            done
            buildah manifest push --all --creds "$CREDENTIALS" "$image" "docker://$IMAGE:$VERSION-$image"
          done
      - name: Name the binaries as upstream does, for the scaffold's Makefile
        working-directory: dist
        run: for file in ansible-operator-{linux,darwin}-*; do rest=${file#ansible-operator-}; mv "$file" "ansible-operator_${rest/-/_}"; done
      - name: Publish the binaries
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: sha256sum -- * >../SHA256SUMS && gh release create "$VERSION" --generate-notes ./* ../SHA256SUMS
