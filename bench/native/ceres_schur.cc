// Ceres on one thread: one linear solve with (2, 3, 9) blocks, and a whole bundle adjustment.
#include <ceres/ceres.h>
#include <ceres/rotation.h>

#include <algorithm>
#include <vector>

namespace {
// Every step looks worse than none, so Ceres keeps the Jacobian and its column norms, and only solves again.
struct Row : ceres::SizedCostFunction<2, 3, 9> {
  const double *e, *f, *b;
  Row(const double* e, const double* f, const double* b) : e(e), f(f), b(b) {}
  bool Evaluate(double const* const*, double* residuals, double** jacobians) const override {
    for (int i = 0; i < 2; ++i) residuals[i] = jacobians ? b[i] : 2 * b[i];
    if (jacobians) std::copy_n(e, 6, jacobians[0]), std::copy_n(f, 18, jacobians[1]);
    return true;
  }
};

struct Observation {
  const double* observed;
  template <typename T>
  bool operator()(const T* point, const T* camera, T* residuals) const {
    T moved[3];
    ceres::AngleAxisRotatePoint(camera, point, moved);
    const T depth = -(moved[2] + camera[5]);
    const T u = (moved[0] + camera[3]) / depth, v = (moved[1] + camera[4]) / depth, r2 = u * u + v * v;
    const T scale = camera[6] * (1.0 + r2 * (camera[7] + camera[8] * r2));
    residuals[0] = scale * u - observed[0], residuals[1] = scale * v - observed[1];
    return true;
  }
};

template <typename MakeCost>
ceres::Solver::Summary solve(ceres::Solver::Options options, bool sparse, long rows, const long* point,
                             const long* camera, double* y, double* z, MakeCost make_cost) {
  ceres::Problem problem;
  options.linear_solver_ordering = std::make_shared<ceres::ParameterBlockOrdering>();
  for (long r = 0; r < rows; ++r) {
    problem.AddResidualBlock(make_cost(r), nullptr, y + 3 * point[r], z + 9 * camera[r]);
    options.linear_solver_ordering->AddElementToGroup(y + 3 * point[r], 0);
    options.linear_solver_ordering->AddElementToGroup(z + 9 * camera[r], 1);
  }
  options.linear_solver_type = sparse ? ceres::SPARSE_SCHUR : ceres::DENSE_SCHUR;
  options.sparse_linear_algebra_library_type = ceres::SUITE_SPARSE;
  options.logging_type = ceres::SILENT;
  ceres::Solver::Summary summary;
  ceres::Solve(options, &problem, &summary);
  return summary;
}
}  // namespace

// The second solve, which has no analysis left to do, as Ceres itself times it.
extern "C" double seconds_per_solve(long sparse, long rows, const long* point, const long* camera,
                                    const double* e, const double* f, const double* b) {
  std::vector<double> y(3 * (*std::max_element(point, point + rows) + 1));
  std::vector<double> z(9 * (*std::max_element(camera, camera + rows) + 1));
  ceres::Solver::Options options;
  options.max_num_iterations = 2;
  const auto summary = solve(options, sparse, rows, point, camera, y.data(), z.data(),
                             [&](long r) { return new Row(e + 6 * r, f + 18 * r, b + 2 * r); });
  return summary.iterations.at(2).step_solver_time_in_seconds;
}

// Adjusts the points and cameras in place, and returns the final cost.
extern "C" double adjust(long sparse, long rows, const long* point, const long* camera,
                         const double* observed, double* points, double* cameras) {
  ceres::Solver::Options options;
  options.max_num_iterations = 100;
  using Cost = ceres::AutoDiffCostFunction<Observation, 2, 3, 9>;
  return solve(options, sparse, rows, point, camera, points, cameras,
               [&](long r) { return new Cost(new Observation{observed + 2 * r}); })
      .final_cost;
}
