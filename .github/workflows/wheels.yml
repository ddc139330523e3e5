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

  # Numba has no wheels for Intel Macs or Alpine, so theirs are built on another system and only tested there.
  intel-mac-wheel:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: make wheel ARCH=x86_64-macos
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-macos-intel
          path: dist/x86_64-macos/*.whl

  intel-mac:
    needs: intel-mac-wheel
    runs-on: macos-15-intel
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: { name: wheel-macos-intel, path: dist }
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: NO_NUMBA=1 .ci/test-wheel dist/*.whl

  alpine:
    needs: wheel
    runs-on: ubuntu-latest
    container: alpine
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: { name: wheel-ubuntu-latest, path: dist }
      - run: |
          apk add py3-hypothesis py3-psutil py3-pytest py3-scikit-learn
          python3 -m venv --system-site-packages /tmp/venv
          /tmp/venv/bin/pip install dist/*.whl
          /tmp/venv/bin/python -m pytest tests/installed tests/runtime/test_abi.py tests/core/test_relay.py
