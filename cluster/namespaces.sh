#!/bin/bash
# namespaces.sh RATINGS TRUST: rehearse the TLS recipe on one Linux machine. A scheduler and three
# workers, each in a network namespace of its own, train a job; its model must equal that of threads.
set -euo pipefail
if [[ $$ != 1 ]]; then  # start again where no address, mount or process can outlast this script
    exec unshare --map-root-user --net --mount --pid --mount-proc --kill-child bash "$0" "$@"
fi
here=$(dirname "$0") work=$(mktemp -d) net=10.77.0
trap 'rm -rf "$work"' EXIT
train=(train "${1:?name the ratings}" --user-graph "trust:${2:?name the trust links}")

mount -t tmpfs none /run
ip link set lo up
ip link add switch up type bridge
ip address add $net.254/24 dev switch
for n in 1 2 3 4; do
    ip netns add host$n
    ip link add port$n up master switch type veth peer name eth0 netns host$n
    ip -n host$n address add $net.$n/24 dev eth0
    ip -n host$n link set eth0 up
    ip -n host$n link set lo up
done

"$here/certificates.sh" "$work/tls"
export DASK_CONFIG=$work/tls DASK_TEMPORARY_DIRECTORY=$work DASK_LOGGING__DISTRIBUTED=warning
ip netns exec host1 "$here/host.sh" scheduler $net.1 &
for n in 2 3 4; do
    ip netns exec host$n "$here/host.sh" worker $net.$n $net.1 --nthreads 1 --memory-limit 2GB &
done
python -c "import distributed; distributed.Client('tls://$net.1:8786').wait_for_workers(3, 120)"

dcf submit --wait "${train[@]}" -o "$work/cluster.zarr" --scheduler tls://$net.1:8786
for n in 1 2 3 4; do
    sent=$(ip netns exec host$n cat /sys/class/net/eth0/statistics/tx_bytes)
    echo "host$n sent $((sent / 1000000)) MB and listens on" \
        "$(ip netns exec host$n ss -Hltn | awk '{print $4}' | xargs)"
done

dcf "${train[@]}" -o "$work/threads.zarr" > /dev/null
python - "$work/cluster.zarr" "$work/threads.zarr" <<'END'
import sys
import dcf

first, second = map(dcf.load, sys.argv[1:])
for name in ("user_factors", "item_factors"):
    if getattr(first, name).compute().tobytes() != getattr(second, name).compute().tobytes():
        sys.exit(f"the {name} differ")
print("The cluster's model equals that of threads, bit for bit.")
END
