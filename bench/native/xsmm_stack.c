/* C += A B over a row-major stack, through one libxsmm kernel. libxsmm is column-major: Cᵀ += Bᵀ Aᵀ. */
#include <libxsmm.h>

int stack_product(long count, int m, int k, int n, const double *a, const double *b, double *c) {
  libxsmm_dmmfunction product = libxsmm_dmmdispatch(n, m, k, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
  if (!product) return 1;
  for (long s = 0; s < count; ++s) product(b + s * k * n, a + s * m * k, c + s * m * n);
  return 0;
}
