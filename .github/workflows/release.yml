# A tag such as v1.2.3 publishes the binaries, both images and an SBOM of each.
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
jobs:
  audit:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: '"$(scripts/cargo-deny.sh)" check'

  build:
    needs: audit
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install --yes buildah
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
      - uses: actions/upload-artifact@v4
        with: {name: "dist-${{ matrix.arch }}", path: dist}

  publish:
    needs: build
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
            for arch in amd64 arm64; do
              buildah manifest add --creds "$CREDENTIALS" "$image" "docker://$IMAGE:$VERSION-$image-$arch"
            done
            buildah manifest push --all --creds "$CREDENTIALS" "$image" "docker://$IMAGE:$VERSION-$image"
          done
      - name: Publish the binaries
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: sha256sum -- * >../SHA256SUMS && gh release create "$VERSION" --generate-notes ./* ../SHA256SUMS
