site_name: numkern
use_directory_urls: false
nav:
  - Overview: index.md
  - Coming from NumPy: coming-from.md
  - linalg: linalg.md
  - vectorize: vectorize.md
  - smallblas: smallblas.md
  - leastsq: leastsq.md
  - regression: regression.md
  - estimators: estimators.md
  - spectral: spectral.md
  - hessenberg: hessenberg.md
  - schur: schur.md
  - ortho: ortho.md
  - Input, threads and the cache: input.md
  - The same bits: same-bits.md
  - Inside @njit: njit.md
  - Performance: performance.md
  - API reference: api.md
  - Contributing: contributing.md
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            show_root_heading: true
            show_source: false
            show_bases: false
