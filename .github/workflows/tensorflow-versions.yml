name: TensorFlow versions

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    name: ${{ matrix.packages }}
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        packages:
          # Later releases of Keras need NumPy 2, which TensorFlow 2.16 and 2.17 do not take.
          - tensorflow-cpu==2.16.2 keras==3.10.0
          - tensorflow-cpu==2.17.1 keras==3.10.0
          - tensorflow-cpu==2.18.1
          - tensorflow-cpu==2.19.1
          - tensorflow-cpu==2.20.0
          - tensorflow-cpu==2.21.0
          - tensorflow-cpu
          - tensorflow
          - tf-nightly-cpu
    steps:
      - run: apt-get update -qq && apt-get install -qq --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v4
      - run: make test-wheel TENSORFLOW="${{ matrix.packages }}"
