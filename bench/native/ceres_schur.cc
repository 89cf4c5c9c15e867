// One DENSE_SCHUR solve of a linear problem with (2, 3, 9) blocks, timed by Ceres itself.
#include <ceres/ceres.h>

#include <algorithm>
#include <vector>

namespace {
struct Row : ceres::SizedCostFunction<2, 3, 9> {
  const double *e, *f, *b;
  Row(const double* e, const double* f, const double* b) : e(e), f(f), b(b) {}
  bool Evaluate(double const* const*, double* residuals, double** jacobians) const override {
    std::copy_n(b, 2, residuals);
    if (jacobians) std::copy_n(e, 6, jacobians[0]), std::copy_n(f, 18, jacobians[1]);
    return true;
  }
};
}  // namespace

extern "C" double seconds_per_solve(long rows, const long* point, const long* camera, const double* e,
                                    const double* f, const double* b) {
  std::vector<double> y(3 * (*std::max_element(point, point + rows) + 1));
  std::vector<double> z(9 * (*std::max_element(camera, camera + rows) + 1));
  ceres::Problem problem;
  for (long r = 0; r < rows; ++r)
    problem.AddResidualBlock(new Row(e + 6 * r, f + 18 * r, b + 2 * r), nullptr, &y[3 * point[r]], &z[9 * camera[r]]);
  ceres::Solver::Options options;
  options.linear_solver_type = ceres::DENSE_SCHUR;
  options.max_num_iterations = 1;
  options.logging_type = ceres::SILENT;
  ceres::Solver::Summary summary;
  ceres::Solve(options, &problem, &summary);
  return summary.linear_solver_time_in_seconds / summary.num_linear_solves;
}
