"""Updates of variables."""

import numpy as np

from .records import (
    EXACT,
    FLOATS,
    SOME_FLOATS,
    Case,
    Variable,
    each,
    summed,
)
from .records import Sample as S

SCALARS = {
    "lr": 0.125,
    "momentum": 0.875,
    "rho": 0.75,
    "beta1": 0.8,
    "beta2": 0.9,
    "beta1_power": 0.64,
    "beta2_power": 0.81,
    "epsilon": 0.01,
}


def optimizer(op, inputs, dtypes=SOME_FLOATS, **options):
    """`inputs` names them in order; "slot" is a variable of any sign, "squares" a positive one."""

    def make(d, name, shape):
        if name in SCALARS:
            return d.of(SCALARS[name])
        if name == "grad":
            return d.spoiled(*shape) if np.prod(shape) else d(*shape)
        return Variable(d.between(*((1, 2) if name == "squares" else (-0.5, 0.5)), *shape))

    def sample(d, shape, replaced=None, **attributes):
        names = inputs.split()
        return S(*(d(4) if n == replaced else make(d, n, shape) for n in names), **attributes)

    def samples(d):
        variants = [sample(d, (5, 7), **options)] if options else []
        return [sample(d, (5, 7)), *variants, sample(d, (0, 3))]

    def invalid(d):
        return [sample(d, (5, 7), name).refused("[4]") for name in ("lr", "grad")]

    return Case(f"ResourceApply{op}", dtypes, samples, summed(1), invalid)


ADAM = "beta1_power beta2_power lr beta1 beta2 epsilon grad"
CASES = [
    *each(
        "AssignAddVariableOp AssignSubVariableOp",
        (*FLOATS, "int64"),
        lambda d: [S(Variable(d.varied()), d.varied()[::-1]), S(Variable(d(0)), d(0))],
        EXACT,
        lambda d: [S(Variable(d(2, 3)), d(3)).refused("[2,3]", "[3]")],
    ),
    optimizer("GradientDescent", "slot lr grad", FLOATS),
    optimizer("Momentum", "slot slot lr grad momentum", use_nesterov=True),
    optimizer("KerasMomentum", "slot slot lr grad momentum", use_nesterov=True),
    optimizer("Adam", f"slot slot squares {ADAM}", FLOATS, use_nesterov=True),
    optimizer("AdamWithAmsgrad", f"slot slot squares squares {ADAM}"),
    optimizer("AdaMax", "slot slot squares beta1_power lr beta1 beta2 epsilon grad"),
    optimizer("Adagrad", "slot squares lr grad", update_slots=False),
    optimizer("AdagradV2", "slot squares lr epsilon grad", update_slots=False),
    optimizer("Adadelta", "slot squares squares lr rho epsilon grad"),
    optimizer("RMSProp", "slot squares slot lr rho momentum epsilon grad"),
    optimizer("CenteredRMSProp", "slot slot squares slot lr rho momentum epsilon grad"),
]
