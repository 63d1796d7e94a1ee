// DEFINE: %{toy} = --load-pass-plugin=%S/Inputs/toy.py
// RUN: passloom-run %s %{toy} --after tensors=lower-toy 5 | FileCheck %s --check-prefix=RUNS
// RUNS: 47
// RUN: not passloom-run %s %{toy} 5 2>&1 | FileCheck %s --check-prefix=LEFT
// LEFT: commands.mlir:{{.*}} no pass has lowered 'toy.clamp'
// RUN: passloom-check %s %{toy} --lower-toy --native | FileCheck %s --check-prefix=SAME
// SAME: same:

// RUN: not passloom-opt %s %{toy} --negate-times 2>&1 | FileCheck %s --check-prefix=INVALID
// RUN: not passloom-check %s %{toy} --negate-times | FileCheck %s --check-prefix=INVALID
// INVALID: 'toy.repeat' op cannot repeat a negative number of times
// RUN: passloom-opt %s %{toy} --negate-times --verify-each=false | FileCheck %s --check-prefix=AS-IS
// AS-IS: times = -3

// The reduced test fails as the original does.
// RUN: not passloom-check %s %{toy} --forget-bias --reduce -o %t.mlir
// RUN: FileCheck %s --check-prefix=REDUCED < %t.mlir
// RUN: not passloom-check %t.mlir %{toy} --forget-bias | FileCheck %s --check-prefix=DIFFERENT
// REDUCED: --load-pass-plugin=%S/{{.*}}toy.py
// REDUCED-NOT: toy.repeat
// REDUCED: "toy.sum"
// DIFFERENT: different:

// The generated IRDL serves stock MLIR, and our commands too.
// RUN: cd %S/Inputs && python -B -c "import toy; print(toy.Toy.irdl())" > %t.irdl
// RUN: mlir-opt %s --irdl-file=%t.irdl | FileCheck %s --check-prefix=PARSED
// RUN: passloom-opt %s --irdl-file=%t.irdl --irdl-file=%irdl --cse | FileCheck %s --check-prefix=PARSED
// RUN: passloom-opt %s --irdl-file %t.irdl %{toy} --emit-bytecode | passloom-opt %{toy} | FileCheck %s --check-prefix=PARSED
// PARSED: "toy.repeat"
// RUN: not passloom-check %s --irdl-file=%t.irdl --inline --canonicalize | FileCheck %s --check-prefix=NO-RULE
// NO-RULE: 'toy.clamp'
// RUN: not passloom-opt %s --irdl-file=%S/facts.mlir 2>&1 | FileCheck %s --check-prefix=NO-IRDL
// NO-IRDL: the IRDL file '{{.*}}facts.mlir' has no 'irdl.dialect'
// RUN: echo 'irdl.dialect @arith {}' > %t.taken
// RUN: not passloom-opt %s --irdl-file=%t.taken 2>&1 | FileCheck %s --check-prefix=TAKEN
// TAKEN: the dialect name 'arith' is taken

// RUN: passloom-opt --show-dialects --irdl-file=%t.irdl | FileCheck %s --check-prefix=LIST
// LIST: Available Dialects: {{.*}},llvm,loom,math,{{.*}},toy,

func.func @main(%a: i32) -> i32 {
  %unused = arith.constant 0 : i32
  %0 = "toy.clamp"(%a) {range = #toy.range<-9, 9>} : (i32) -> i32
  %1 = "toy.repeat"(%0) ({
  ^body(%x: i32):
    %2 = "toy.sum"(%x, %x) {bias = 1} : (i32, i32) -> i32
    gpu.yield %2 : i32
  }, {}) {times = 3} : (i32) -> i32
  return %1 : i32
}
