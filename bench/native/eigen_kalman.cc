// A bank of Kalman filters with a shared model, on Eigen's fixed sizes. Matrices are row-major.
#include <Eigen/Dense>
#include <cmath>

using namespace Eigen;
template <int M, int N> using Given = Map<const Matrix<double, M, N, N == 1 ? ColMajor : RowMajor>>;

template <int N, int M = N / 2>
static void bank(long count, long steps, const double* const* in, double* likelihoods) {
  const Matrix<double, N, N> f = Given<N, N>(in[3]), q = Given<N, N>(in[4]);
  const Matrix<double, M, N> h = Given<M, N>(in[5]);
  const Matrix<double, M, M> r = Given<M, M>(in[6]);
  for (long i = 0; i < count; ++i) {
    Matrix<double, N, 1> x = Given<N, 1>(in[0] + i * N);
    Matrix<double, N, N> p = Given<N, N>(in[1] + i * N * N);
    for (long t = 0; t < steps; ++t) {
      x = f * x;
      const Matrix<double, N, N> fp = f.lazyProduct(p);
      p = fp.lazyProduct(f.transpose()) + q;
      const Matrix<double, M, N> hp = h.lazyProduct(p);
      const Matrix<double, M, M> s = hp.lazyProduct(h.transpose()) + r, inverse = s.inverse();
      const Matrix<double, M, 1> miss = Given<M, 1>(in[2] + (t * count + i) * M) - h * x;
      const Matrix<double, N, M> gain = hp.transpose().lazyProduct(inverse);
      x += gain * miss;
      p -= gain.lazyProduct(hp);
      likelihoods[t * count + i] = -(miss.dot(inverse * miss) + std::log(s.determinant())) / 2;
    }
  }
}

extern "C" void filters(int n, long count, long steps, const double* const* in, double* likelihoods) {
  (n == 4 ? bank<4> : n == 6 ? bank<6> : bank<9>)(count, steps, in, likelihoods);
}
