# Dask settings that suit dcf. Point DASK_CONFIG at this file, or at a folder that holds it.
distributed:
  scheduler:
    work-stealing: false  # dcf sends blocks to the worker that has their ratings
  worker:
    profile:
      enabled: false
  nanny:
    pre-spawn-environ:
      MALLOC_TRIM_THRESHOLD_: null  # Dask's default makes every large array slow to allocate
