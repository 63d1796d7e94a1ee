// RUN: passloom-opt %s --loom-tiles-to-spirv --split-input-file --verify-diagnostics

// expected-error @below {{SPIR-V needs a 'gpu.func' kernel}}
gpu.module @empty {}

// -----

gpu.module @heap {
  gpu.func @main() kernel {
    // expected-error @below {{a shader has no heap}}
    %x = memref.alloc() : memref<4xf32>
    memref.dealloc %x : memref<4xf32>
    gpu.return
  }
}

// -----

gpu.module @recursion {
  func.func @again() {
    // expected-error @below {{@again calls itself}}
    func.call @again() : () -> ()
    return
  }
  gpu.func @main() kernel {
    func.call @again() : () -> ()
    gpu.return
  }
}

// -----

gpu.module @chosen_buffer {
  gpu.func @main(%c: i1, %x: memref<f32>, %y: memref<f32>, %v: f32) kernel {
    // expected-error @below {{Vulkan cannot choose a buffer at run time}}
    %z = arith.select %c, %x, %y : memref<f32>
    memref.store %v, %z[] : memref<f32>
    gpu.return
  }
}

// -----

gpu.module @double {
  gpu.func @main(%x: f64, %y: memref<f64>) kernel {
    // expected-error @below {{Vulkan has no 'math.erf' on f64}}
    %e = math.erf %x : f64
    memref.store %e, %y[] : memref<f64>
    gpu.return
  }
}

// -----

gpu.module @brain_float {
  // expected-error @below {{Vulkan has no type for bf16}}
  gpu.func @main(%x: memref<4xbf16>) kernel {
    gpu.return
  }
}

// -----

gpu.module @large_index {
  gpu.func @main(%y: memref<index>) kernel {
    // expected-error @below {{an index has 32 bits on Vulkan, too few for 4294967296}}
    %n = arith.constant 4294967296 : index
    memref.store %n, %y[] : memref<index>
    gpu.return
  }
}

// -----

gpu.module @narrow_atomic {
  gpu.func @main(%x: f16, %y: memref<f16>) kernel {
    // expected-error @below {{Vulkan has no atomic 'addf' on f16}}
    %old = memref.atomic_rmw addf %x, %y[] : (f16, memref<f16>) -> f16
    gpu.return
  }
}

// -----

gpu.module @shared_atomic {
  gpu.func @main(%x: f32) workgroup(%y: memref<f32, 3>) kernel {
    // expected-error @below {{Vulkan's atomics take an argument's buffer, or workgroup memory of i32}}
    %old = memref.atomic_rmw addf %x, %y[] : (f32, memref<f32, 3>) -> f32
    gpu.return
  }
}

// -----

gpu.module @printing {
  gpu.func @main() kernel {
    // expected-error @below {{'gpu.printf' has no lowering to SPIR-V}}
    gpu.printf "hello"
    gpu.return
  }
}

// -----

func.func @host(%s: f32) {
  // expected-error @below {{for SPIR-V, tiles must be in a 'gpu.module'}}
  %t = gpu.subgroup_mma_constant_matrix %s : !gpu.mma_matrix<8x8xf32, "COp">
  return
}
