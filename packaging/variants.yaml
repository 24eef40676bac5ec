c_compiler_version: ["14"]
cxx_compiler_version: ["14"]
c_stdlib: [sysroot]
# The first with the kernel headers of Landlock, which the sandbox uses.
c_stdlib_version: ["2.34"]
