#!/bin/bash
# certificates.sh DIR: make a private authority, one key for all of a cluster's processes, and the
# Dask settings that insist on them. Copy DIR to the same path on each host, and set DASK_CONFIG=DIR.
# Whoever has the key can run code on the cluster.
set -euo pipefail
umask 077
mkdir "${1:?name a new folder}"
cp "$(dirname "$0")/dask.yaml" "$1"
cd "$1"

new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 825)
"${new[@]}" -subj /CN=dcf-authority -keyout ca.key -out ca.pem -addext keyUsage=critical,keyCertSign
"${new[@]}" -subj /CN=dcf -keyout dcf.key -out dcf.pem -CA ca.pem -CAkey ca.key \
    -addext basicConstraints=critical,CA:FALSE
rm ca.key  # nothing else can ever be signed

cat > tls.yaml <<END
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: "$PWD/ca.pem"
      scheduler: &identity {cert: "$PWD/dcf.pem", key: "$PWD/dcf.key"}
      worker: *identity
      client: *identity
END
