"""Linear MPC by DAQP, a dual active-set method that ends in an exact answer."""

import numpy as np

from reachlearn.arrays import Array
from reachlearn.oracles.linear import SOLVER_INFINITY, LinearOracle, QuadraticProgram
from reachlearn.oracles.optimising import OptimisingOptions

_EQUALITY = 5


class ActiveSet(LinearOracle):
    Options = OptimisingOptions

    def solve_quadratic_program(self, program: QuadraticProgram) -> tuple[Array | None, str]:
        import daqp

        lower = np.r_[program.lower_bounds, program.row_lower_bounds]
        upper = np.r_[program.upper_bounds, program.row_upper_bounds]
        sense = np.where(upper == lower, _EQUALITY, 0).astype(np.intc)
        size = len(program.lower_bounds)
        # A singular cost or dependent equalities can make DAQP report infeasibility, so it retries without them.
        for hessian, gradient in ((program.hessian, program.gradient), (np.eye(size), np.zeros(size))):
            inputs, _, flag, _ = daqp.solve(
                *(np.ascontiguousarray(part) for part in (hessian, gradient, program.matrix)),
                np.minimum(upper, SOLVER_INFINITY),
                np.maximum(lower, -SOLVER_INFINITY),
                sense.copy(),
                primal_tol=self.options.tolerance / 100,
            )
            if flag > 0:
                return np.array(inputs), ""
            sense[:] = 0
        return None, ""
