// Eigen's fixed-size decompositions and products over stacks of row-major matrices.
#include <Eigen/Dense>

using namespace Eigen;
template <int M, int N> using Rows = Matrix<double, M, N, N == 1 ? ColMajor : RowMajor>;

template <int N> static void solve(long count, const double* a, const double* b, double* x) {
  for (long s = 0; s < count; ++s)
    Map<Rows<N, 1>>(x + s * N) =
        Matrix<double, N, N>(Map<const Rows<N, N>>(a + s * N * N)).partialPivLu().solve(Map<const Rows<N, 1>>(b + s * N));
}

static void eigh(long count, const double* a, double* values, double* vectors) {
  SelfAdjointEigenSolver<Matrix3d> solver;
  for (long s = 0; s < count; ++s) {
    solver.computeDirect(Map<const Matrix3d>(a + 9 * s));
    Map<Vector3d>(values + 3 * s) = solver.eigenvalues();
    Map<Matrix3d>(vectors + 9 * s) = solver.eigenvectors();
  }
}

static void svd(long count, const double* a, double* values, double* vectors) {
  for (long s = 0; s < count; ++s) {
    JacobiSVD<Matrix3d> solver(Map<const Matrix3d>(a + 9 * s), ComputeFullU | ComputeFullV);
    Map<Vector3d>(values + 3 * s) = solver.singularValues();
    Map<Matrix3d>(vectors + 18 * s) = solver.matrixU();
    Map<Matrix3d>(vectors + 18 * s + 9) = solver.matrixV();
  }
}

// By cofactors, without pivoting or a check.
static void inverse(long count, const double* a, double* x) {
  for (long s = 0; s < count; ++s) Map<Matrix3d>(x + 9 * s) = Map<const Matrix3d>(a + 9 * s).inverse();
}

extern "C" void products(long count, const double* a, const double* b, double* c) {
  for (long s = 0; s < 9 * count; s += 9)
    Map<Rows<3, 3>>(c + s).noalias() = Map<const Rows<3, 3>>(a + s) * Map<const Rows<3, 3>>(b + s);
}

// `what` is the order of a solve, or 0 for eigh, 1 for svd and 2 for the inverse.
extern "C" void stack(int what, long count, const double* a, double* b, double* c) {
  switch (what) {
    case 0: return eigh(count, a, b, c);
    case 1: return svd(count, a, b, c);
    case 2: return inverse(count, a, c);
    case 3: return solve<3>(count, a, b, c);
    case 6: return solve<6>(count, a, b, c);
    case 9: return solve<9>(count, a, b, c);
  }
}
