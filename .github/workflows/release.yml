name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version in Cargo.toml
        run: grep -x "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          sudo apt-get update && sudo apt-get install --yes debootstrap debian-archive-keyring
      - name: Make the packages, and fix a bug with each
        run: cargo xtask installs
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist/switchback*

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      # The action reads COMMIT, to tell whether a commit that it is pinned to is this release.
      - run: |
          sha256sum switchback* >SHA256SUMS
          echo "$GITHUB_SHA" >COMMIT
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes "See CHANGELOG.md." switchback* SHA256SUMS COMMIT
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
