site_name: nearwood
theme: readthedocs
strict: true
nav:
  - index.md
  - installing.md
  - search.md
  - updates.md
  - clusters.md
  - learning.md
  - command-line.md
  - migrating-sklearn.md
  - migrating-scipy.md
  - gpu.md
  - dask.md
  - exactness.md
  - benchmarks.md
  - benchmark-results.md
  - running-benchmarks.md
  - architecture.md
  - api.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            heading_level: 3
            docstring_options:
              warn_missing_types: false
