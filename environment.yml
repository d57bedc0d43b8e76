# From this folder: conda env create -f environment.yml
name: retrykit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - jupyterlab
  - matplotlib
  - nbval
  - pandas
  - pytest
  - pip
  - pip:
      - polars>=2.2,<3  # conda-forge may have only polars 1
      - --editable .[dev]
