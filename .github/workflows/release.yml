# Publishes the tag vVERSION as the Terraform and OpenTofu registries want it. See docs/guides/installing.md.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  package:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      # On Linux, EC2's SDK alone takes 13 GB to compile.
      CARGO_BUILD_JOBS: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Hold the tag to the crate's version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Install musl
        if: runner.os == 'Linux'
        run: |
          rustup target add "$(uname -m)-unknown-linux-musl"
          sudo apt-get update -qq
          sudo apt-get install -y -qq musl-tools
      - run: make package
      - name: Run what was packed
        run: |
          unzip dist/*.zip -d unpacked
          "unpacked/terraform-provider-kcluster_$GITHUB_REF_NAME" --version
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/*.zip
          if-no-files-found: error

  publish:
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Write the manifest and the checksums
        run: python3 scripts/package.py dist
      - name: Sign the checksums
        env:
          GPG_PRIVATE_KEY: ${{ secrets.GPG_PRIVATE_KEY }}
          GPG_PASSPHRASE: ${{ secrets.GPG_PASSPHRASE }}
        # The registries refuse an armoured signature.
        run: |
          gpg --batch --import <<<"$GPG_PRIVATE_KEY"
          gpg --batch --pinentry-mode loopback --passphrase-fd 0 --detach-sign dist/*_SHA256SUMS <<<"$GPG_PASSPHRASE"
          gpg --verify dist/*_SHA256SUMS.sig dist/*_SHA256SUMS
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
