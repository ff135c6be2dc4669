# What the jobs need under `snakemake --sdm conda`. They take earmark itself from the checkout.
name: earmark
channels:
  - conda-forge
dependencies:
  - python >=3.11,<3.14
  - av >=17.1
  - chardet >=7
  - cloudpickle >=3
  - filelock >=3.16
  - huggingface_hub >=0.30
  - jinja2 >=3.1
  - jsonschema >=4.18
  - lazy-loader >=0.4
  - matplotlib-base >=3.9
  - msgspec >=0.22
  - numba >=0.61.2
  - numpy >=2.2
  - onnx >=1.17
  - onnxruntime >=1.20
  - openpyxl >=3.1
  - pandas >=2.2
  - platformdirs >=4.2
  - pooch >=1.8
  - pysoundfile >=0.13
  - pyyaml >=6.0
  - requests >=2.32
  - safetensors >=0.5
  - scikit-learn >=1.6
  - scipy >=1.13
  - soxr-python >=0.5
  - threadpoolctl >=3.5
  - tqdm >=4.66
  - zstandard >=0.23
  - pip
  - pip:
      # conda-forge has no LiteRT.
      - ai-edge-litert>=1.4; sys_platform == "linux" or platform_machine == "arm64"
      - flatbuffers>=24.3
