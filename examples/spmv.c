// Calls the bundle of spmv.mlir. docs/bundles.md has the commands.

#include <stdio.h>

#include "passloom_spmv.h"

int main(void) {
  int32_t indptr[] = {0, 2, 3}, indices[] = {0, 2, 1};
  double values[] = {1, 2, 3}, elements[] = {10, 20, 30};
  passloom_spmv_arg_A A = {
      .sizes = {2, 3},
      .positions1 = indptr,    .positions1_length = 3,
      .coordinates1 = indices, .coordinates1_length = 3,
      .values = values,        .values_length = 3,
  };
  passloom_spmv_arg_x x = {.data = elements, .sizes = {3}};
  passloom_spmv_results y;
  if (passloom_spmv_call(&A, &x, &y)) {
    fprintf(stderr, "%s\n", passloom_spmv_error());
    return 1;
  }
  printf("%g %g\n", y.result0.data[0], y.result0.data[1]);  // 70 60
  passloom_spmv_free(&y);
  return 0;
}
