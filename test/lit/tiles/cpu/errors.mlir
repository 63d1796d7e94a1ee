// RUN: passloom-opt %s --loom-tiles-to-vector --split-input-file --verify-diagnostics

gpu.module @device {
  func.func @again() {
    gpu.barrier
    // expected-error @below {{@again uses gpu ops, so it cannot be recursive}}
    func.call @again() : () -> ()
    return
  }
  gpu.func @kernel() kernel {
    func.call @again() : () -> ()
    gpu.return
  }
}

// -----

gpu.module @device {
  gpu.func @kernel(%n: index) kernel {
    // expected-error @below {{a kernel's own buffer needs a static shape}}
    %buffer = memref.alloc(%n) : memref<?xf32, 3>
    gpu.return
  }
}

// -----

gpu.module @device {
  gpu.func @kernel() kernel {
    // expected-error @below {{'gpu.cluster_id' cannot run in a kernel on the CPU}}
    %cluster = gpu.cluster_id x
    gpu.return
  }
}

// -----

gpu.module @device {
  gpu.func @kernel(%n: index) kernel {
    scf.forall (%i) in (%n) {
      // expected-error @below {{'gpu.barrier' cannot be in 'scf.forall'}}
      gpu.barrier
    }
    gpu.return
  }
}

// -----

func.func @two_indices(%tile: !gpu.mma_matrix<8x8xf32, "COp">, %i: index) -> f32 {
  // expected-error @below {{takes one index, not 2}}
  %element = gpu.subgroup_mma_extract_thread_local %tile[%i, %i] : !gpu.mma_matrix<8x8xf32, "COp"> -> f32
  return %element : f32
}

// -----

gpu.module @device {
  gpu.func @kernel(%n: i32) kernel {
    // expected-error @below {{the format of 'gpu.printf' must match its integers and floats}}
    gpu.printf "%s\n", %n : i32
    gpu.return
  }
}

// -----

gpu.module @device {
  gpu.func @kernel(%first: memref<2xf32>, %n: index) kernel {
    scf.for %i = %n to %n step %n iter_args(%old = %first) -> memref<2xf32> {
      // expected-error @below {{a loop carries this buffer: allocate it outside the loop}}
      %new = memref.alloca() : memref<2xf32>
      memref.copy %old, %new : memref<2xf32> to memref<2xf32>
      scf.yield %new : memref<2xf32>
    }
    gpu.return
  }
}
