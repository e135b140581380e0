# Builds a wheel and an archive for each platform, and tries the wheel there. A tag such as v0.2.0
# also attaches them to a draft release.
name: release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - name: Keep the crates' licence files as links on Windows
        run: git config --global core.symlinks true
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # On Linux this builds in a container with glibc 2.28, so that the binary runs on older systems.
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: "1.95.0"
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --manifest-path trainer/cli/Cargo.toml --out wheels
      - name: Train and predict with the wheel
        run: python xtask/try_wheel.py wheels/*.whl
      - name: Pack the wheel's binary as an archive
        run: |
          python -m zipfile --extract wheels/*.whl unpacked
          name=railkit-$TARGET
          mkdir "$name" dist
          cp wheels/*.whl dist
          cp unpacked/*.data/scripts/railkit* README.md LICENSE-APACHE LICENSE-MIT "$name"
          chmod +x "$name"/railkit*
          if [ "$RUNNER_OS" = Windows ]; then
            python -m zipfile --create "dist/$name.zip" "$name"
          else
            tar -czf "dist/$name.tar.gz" "$name"
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Refuse a tag that is not the crates' version
        run: ls "railkit-${GITHUB_REF_NAME#v}"-*.whl
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum railkit-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." railkit-* SHA256SUMS
