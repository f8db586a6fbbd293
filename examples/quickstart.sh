#!/usr/bin/env bash
# Installs sporec into .venv, and trains LeNet on Fashion-MNIST. Needs no root.
set -euo pipefail
cd "$(dirname "$0")/.."

python3 -m venv .venv
echo "Installing sporec into .venv"
.venv/bin/pip install --quiet ".[test]"

data=/usr/share/datasets/fashion-mnist
if [ ! -d "$data" ]; then
  unpacked="$PWD/.venv/fashion-mnist"
  data="$unpacked$data"
  if [ ! -d "$data" ]; then
    if ! command -v apt-get >/dev/null; then
      echo "No apt-get here. For other ways to the data, run:" >&2
      echo "  .venv/bin/ms-run examples/lenet_fashion_mnist.py" >&2
      exit 1
    fi
    echo "Unpacking the package dataset-fashion-mnist into .venv"
    # With package lists of its own, apt-get changes nothing on the system.
    mkdir -p "$unpacked/lists/partial"
    apt=(apt-get -qq -o "Dir::State::Lists=$unpacked/lists" -o "Dir::Cache=$unpacked")
    (cd "$unpacked" && "${apt[@]}" update && "${apt[@]}" download dataset-fashion-mnist)
    dpkg-deb --extract "$unpacked"/dataset-fashion-mnist_*.deb "$unpacked"
  fi
fi
.venv/bin/ms-run examples/lenet_fashion_mnist.py --data "$data"
