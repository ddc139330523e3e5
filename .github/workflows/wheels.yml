name: Wheels

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, architecture: x86_64 }
          - { os: ubuntu-24.04-arm, architecture: aarch64 }
          - { os: macos-latest, architecture: aarch64 }
          - { os: windows-latest, architecture: x86_64 }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    env:
      PYTHON: python
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip wheel --no-deps --wheel-dir dist .
        env:
          NEARWOOD_RELEASE: ${{ matrix.architecture }}
      - run: .ci/test-wheel dist/*.whl pyinstaller
      - uses: actions/setup-python@v5
        with:
          python-version: "3.15"
      - run: .ci/test-wheel dist/*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl
