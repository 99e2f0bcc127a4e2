#!/usr/bin/env bash
# The papers' runs in docs/papers.md: about two hours of one core. Usage: benchmarks/papers.sh CORPUS OUT
set -euo pipefail
data=$1/gtzan.csv out=$2
grep -E '^(file,|gtzan/)' "$1/labels.csv" >"$data"
export OMP_NUM_THREADS=1

run() { streamgenre-train "$@" --out "$out"; }
official=("$data" --protocol official)

run reproduce densenet "${official[@]}" --epochs 2 --set imagenet=true
run reproduce bi-hybridnet "${official[@]}" --epochs 3
run reproduce zfnet "${official[@]}" --epochs 5
run reproduce zfnet "${official[@]}" --system descriptor-svm
run reproduce mk-nn "${official[@]}"
run reproduce mk-nn "$data"
run reproduce dsp "${official[@]}" --all

for split in "" --leaky-split; do
  run crossval "$data" --system knn --protocol 1+9 --augment S4fL $split
  run crossval "$data" --system cnn --protocol 1+9 --augment S4fL --max-folds 1 --epochs 6 $split
done
