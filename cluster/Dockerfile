# From the repository's root: docker build -f cluster/Dockerfile -t dcf:local .
FROM python:3.11-slim
COPY pyproject.toml README.md /src/
COPY dcf /src/dcf
COPY cluster/dask.yaml /etc/dask/
RUN pip install --no-cache-dir "/src[s3,plot]"
# Any user can run the image: compiled kernels and other caches go to /tmp.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
USER 1000
WORKDIR /data
CMD ["dcf", "--help"]
