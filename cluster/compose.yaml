# export DATA=/folder/of/ratings OWNER=$(id -u)
# docker compose -f cluster/compose.yaml up --build --detach
# docker compose -f cluster/compose.yaml exec scheduler \
#     dcf submit train ratings.csv -o model.zarr --scheduler tcp://scheduler:8786
# No port is published, and the network has no way out; for S3, drop `internal`.
name: dcf

x-dcf: &dcf
  build: {context: .., dockerfile: cluster/Dockerfile}
  user: "${OWNER:-1000}"
  init: true
  volumes: ["${DATA:?the folder for ratings and models}:/data"]

services:
  scheduler:
    <<: *dcf
    command: dask scheduler --no-dashboard --dashboard-address 127.0.0.1:8787
  worker:
    <<: *dcf
    command: >
      dask worker tcp://scheduler:8786 --nthreads 2 --memory-limit 4GB
      --no-dashboard --dashboard-address 127.0.0.1:0
    depends_on: [scheduler]
    deploy: {replicas: 2}

networks:
  default: {internal: true}
