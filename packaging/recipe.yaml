# rattler-build build --recipe packaging/recipe.yaml --channel conda-forge

package:
  name: kvgraft
  version: 0.1.0

source:
  path: ..

build:
  number: 0
  skip: not linux
  script:
    env:
      KVGRAFT_CMAKE_ARGS: ${{ env.get("KVGRAFT_CMAKE_ARGS", default="") }}
    content:
      - >-
        cmake -S . -B build -G Ninja $CMAKE_ARGS
        -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-O2 -DCMAKE_INSTALL_PREFIX="$PREFIX"
        -DKVGRAFT_TESTS=OFF -DKVGRAFT_WERROR=OFF $KVGRAFT_CMAKE_ARGS
      - cmake --build build --parallel "$CPU_COUNT"
      - cmake --install build

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - cmake >=3.25
    - cuda-nvrtc 12.0.*
    - ninja
    - pkg-config
  host:
    - llama.cpp ==9222 cpu*
    - cli11 >=2.4
    - cpp-httplib 0.43.*
    - fmt
    - icu >=75
    - indicators >=2.3
    - libarchive >=3.7
    - libcurl >=8
    - libedit
    - libhwy 1.4.*
    - libpq >=16
    - libseccomp
    - libsqlite >=3.51.3
    - libxml2-devel >=2.12
    - nlohmann_json >=3.11
    - openssl >=3
    - spdlog >=1.14
    - xxhash >=0.8
    - zlib
    - zstd
  run:
    - llama.cpp ==9222 cpu*
    - nlohmann_json >=3.11
    - pandoc >=3.8.3
    - poppler >=24
    - python 3.12.*
    - numpy
    - sympy >=1.13
    - antlr-python-runtime 4.11.*

tests:
  - package_contents:
      bin: [kvgraft]
      include: [kvgraft/knowledge.h, kvgraft/runtime.h]
      files: [lib/cmake/kvgraft/kvgraft-config.cmake]
  - script:
      - kvgraft --version
      - kvgraft learn --lazy --no-solve --no-embed --store store examples/tasks.jsonl
    files:
      source: [examples/tasks.jsonl]

about:
  summary: Exact KV-cache grafting for local language models
  license: MIT
  license_file: LICENSE
