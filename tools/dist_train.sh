#!/usr/bin/env bash
# One process a GPU, or on CPUs where there is none. For several machines, set NNODES, NODE_RANK,
# MASTER_ADDR and PORT.
set -euo pipefail
if [ $# -lt 2 ]; then
  echo "usage: $0 CONFIG PROCESSES [flags of tools/train.py]" >&2
  exit 2
fi
exec "${PYTHON:-python}" -m torch.distributed.run \
  --nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}" --nproc-per-node="$2" \
  --master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}" \
  "$(dirname "$0")/train.py" "$1" --launcher pytorch "${@:3}"
