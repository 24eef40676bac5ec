#pragma once

/// Elementary functions made of IEEE additions, multiplications and divisions alone, so that they
/// give the same bits everywhere, which those of C libraries do not. They are good to about 1e-15.
namespace kvgraft::kernels::elementary {

double exp(double x);

/// For x > 0.
double log(double x);

struct Turn {
  double cos;
  double sin;
};

/// For an angle of less than 10^9 radians.
Turn turn(double angle);

}  // namespace kvgraft::kernels::elementary
