// A collapsed nest that does not need its outer coordinates is one counted loop.

// DEFINE: %{lower} = passloom-opt --loom-space-collapse --loom-iteration-to-scf
// DEFINE: %{one-loop} = FileCheck %s --implicit-check-not=scf.for --implicit-check-not=scf.while \
// DEFINE:   --implicit-check-not=unrealized_conversion_cast
// RUN: %{lower} %S/programs/csr_sum.mlir | %{one-loop}
// RUN: %{lower} %S/programs/csf3_sum.mlir | %{one-loop}
// RUN: %{lower} %S/programs/bsr_sum.mlir | %{one-loop}
// RUN: %{lower} %S/programs/coo_coords.mlir | %{one-loop}
// RUN: %{lower} %S/programs/inner_coord_only.mlir | %{one-loop}
// RUN: %{lower} %S/programs/coiterate_dense.mlir | %{one-loop}

// CHECK: scf.for
