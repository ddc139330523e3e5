site_name: nearwood
theme: readthedocs
strict: true
nav:
  - index.md
  - installing.md
  - Walk-throughs:
      - table-walkthrough.md
      - scan-walkthrough.md
  - Guide:
      - search.md
      - embeddings.md
      - updates.md
      - clusters.md
      - recipes.md
      - learning.md
      - text.md
      - explanations.md
      - command-line.md
      - migrating-sklearn.md
      - migrating-scipy.md
      - gpu.md
      - dask.md
      - numba.md
  - Reference:
      - api.md
      - learning-reference.md
      - command-reference.md
      - command-files.md
      - exactness.md
      - file-format.md
      - benchmarks.md
      - benchmark-results.md
      - running-benchmarks.md
  - Internals:
      - architecture.md
      - proofs.md
      - learning-internals.md
      - gpu-internals.md
      - dask-internals.md
exclude_docs: pictures/*.py
validation:
  anchors: warn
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
