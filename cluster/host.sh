#!/bin/bash
# host.sh scheduler OWN_ADDRESS
# host.sh worker OWN_ADDRESS SCHEDULER_ADDRESS [options of `dask worker`]
# One host's part of a cluster over TLS. Only the encrypted ports face the network.
set -euo pipefail
test -f "${DASK_CONFIG:?set it to the folder that certificates.sh made}/tls.yaml"
common=(--protocol tls --host "${2:?give the address of this host}" --no-dashboard)
case $1 in
    scheduler) exec dask scheduler "${common[@]}" --dashboard-address 127.0.0.1:8787 "${@:3}" ;;
    worker) exec dask worker "tls://$3:8786" "${common[@]}" --dashboard-address 127.0.0.1:0 "${@:4}" ;;
    *) echo "the role is scheduler or worker, not $1" >&2 && exit 2 ;;
esac
