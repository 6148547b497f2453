# This workflow has not been run. docs/install.md says what has been.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch: # Builds and tests, and drafts no release.

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: rustup target add x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu aarch64-apple-darwin
      - run: make dist
      - name: Check that the tag names this version
        if: github.event_name == 'push'
        run: ls "dist/streamctl-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
          if-no-files-found: error

  test:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.14"]
        platform:
          - { runner: ubuntu-24.04, tag: manylinux_2_28_x86_64 }
          - { runner: ubuntu-24.04-arm, tag: manylinux_2_28_aarch64 }
          - { runner: macos-15, tag: macosx_13_0_arm64 }
    runs-on: ${{ matrix.platform.runner }}
    timeout-minutes: 30
    env:
      TAG: ${{ matrix.platform.tag }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "17"
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - name: Install the wheel with no compiler, and run the demo
        run: scripts/check_wheel.sh dist/*-"$TAG".whl "$RUNNER_TEMP/wheel"
      - name: Test the wheel's kernel and system calls
        run: |
          rm -r streamctl  # So that the tests import the wheel's package.
          "$RUNNER_TEMP/wheel/env/bin/pip" install --quiet --constraint requirements.lock "$(echo dist/*-"$TAG".whl)[dev]"
          "$RUNNER_TEMP/wheel/env/bin/pytest" tests/test_system.py tests/fold/test_kernel.py tests/state/test_tables.py

  draft:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --notes "CHANGELOG.md says what has changed."
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
