"""Linear MPC by OSQP, a first-order method with a limit on its iterations."""

from typing import Literal

import numpy as np

from reachlearn.arrays import Array
from reachlearn.config.fields import Count, Positive
from reachlearn.oracles.linear import LinearOracle, QuadraticProgram
from reachlearn.oracles.optimising import OptimisingOptions


class AdmmOptions(OptimisingOptions):
    iterations: Count = 100_000
    rho: Positive | None = None
    on_limit: Literal["unknown", "outside"] = "unknown"


class Admm(LinearOracle):
    Options = AdmmOptions

    def solve_quadratic_program(self, program: QuadraticProgram) -> tuple[Array | None, str]:
        import osqp
        from scipy import sparse

        options = self.options
        # With the states eliminated the cost is badly conditioned, which stalls ADMM; this basis whitens it.
        curvatures, axes = np.linalg.eigh(program.hessian)
        max_curvature = curvatures.max() if curvatures.max() > 0 else 1.0
        scales = np.where(curvatures > 1e-12 * max_curvature, curvatures, max_curvature)
        cost_scale = scales.min()  # a unit step in the new basis then changes the inputs by at most 1
        basis = axes / np.sqrt(scales / cost_scale)
        solver = osqp.OSQP(algebra="builtin")  # one per solve, since its iterations depend on earlier solves
        solver.setup(
            sparse.csc_matrix(np.diag(np.maximum(curvatures, 0) / scales)),
            program.gradient @ basis / cost_scale,
            sparse.csc_matrix(np.vstack([basis, program.matrix @ basis])),
            np.r_[program.lower_bounds, program.row_lower_bounds],
            np.r_[program.upper_bounds, program.row_upper_bounds],
            verbose=False,
            warm_starting=False,
            max_iter=options.iterations,
            eps_abs=options.tolerance / (1 if options.rho else 10),
            eps_rel=options.tolerance if options.rho else 1e-12,
            polishing=False,  # it prints to stdout, whatever `verbose` is
            rho=options.rho or 0.1,
            adaptive_rho=options.rho is None,
            adaptive_rho_interval=50,
        )
        result = solver.solve(raise_error=False)
        status = result.info.status
        if status == "interrupted":
            raise KeyboardInterrupt
        if status == "solved":
            return basis @ result.x, ""
        is_decided = status == "primal infeasible" or options.on_limit == "outside"
        return None, "" if is_decided else f"OSQP stops with '{status}' (raise oracle.iterations)"

    @property
    def requires_certificate(self) -> bool:
        return self.options.on_limit != "outside"
