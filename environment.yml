# Everything that builds, tests and runs kvgraft. scripts/build installs it into .env/.
name: kvgraft
channels:
  - conda-forge
  - nodefaults
dependencies:
  # The portable level is granted only on the llama.cpp release that the tests ran against.
  - llama.cpp=9222=cpu*
  - libhwy=1.4
  - libsqlite>=3.51.3
  - xxhash>=0.8
  - openssl>=3
  - cpp-httplib=0.43
  - libcurl>=8
  - nlohmann_json>=3.11
  - cli11>=2.4
  - spdlog>=1.14
  - indicators>=2.3
  - icu>=75
  - libarchive>=3.7
  - libxml2-devel>=2.12
  - poppler>=24
  - pandoc>=3.8.3
  - libpq>=16
  - libedit
  - zlib
  - zstd
  # The sandbox.
  - libseccomp
  - python=3.12
  - numpy
  - sympy>=1.13
  - antlr-python-runtime=4.11
  # Build and lint.
  - gxx=14
  - cmake>=3.25
  - ninja
  - pkg-config
  - ccache
  # It compiles the GPU kernels to PTX, which a driver loads only if it is at least as new.
  - cuda-nvrtc=12.0
  - clang-tools=22
  - clangxx=22
  - compiler-rt=22
  - ruff
  - mypy
  # The wheel.
  - auditwheel=6.6
  - nanobind>=2.9
  - patchelf
  - scikit-build-core>=0.11
  # Tests and benchmarks.
  - gtest
  - gmock
  - rapidcheck
  - benchmark
  - pytest
  - pytest-xdist
  - gguf
  - tokenizers<1
  - huggingface_hub
  - jinja2
  - openai
  - jsonschema
  - pyyaml
  - anthropic
  - mcp
  - seaweedfs
  - postgresql
  - pip
