"""The pieces that programs are made of, as templates under the name of the feature they test.

`$V` is any expression of a kind, `$newV` one that shares no elements with a variable, `$placeV` one
that may be written to, `$varV` a variable that may be rebound, and `$funV` a function from a vector
to that kind. `$F` is a float literal, and `$D` a digit, `$E` an index of 3. The kinds:

    S, V, M   float tensors of the shapes (), (3,) and (2, 3)
    I, J      int32 tensors of the shapes () and (3,); J indexes an axis of 3, with repeats
    K, T      a Python int and float, which a condition on a tensor can turn into run-time numbers
    A         a Python float that becomes a scalar tensor once something is added to it
    C         a condition
    R         three rows of `net.table`, which has 25, from a lookup that is sparse or plain
    G         a general tensor, whose templates are in `general_grammar`
"""

DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64"),
)
TABLE = (25, 3)

NEW = {
    "S": {
        "arithmetic": ["$S + $S", "$S * $S", "$S - $T", "ops.sin($S)", "$S * $A"],
        "reduction": ["$V.sum()", "$M.mean()", "($V * $V).sum()", "ops.tanh($V).sum()"],
        "maximum": ["($V + $V[::-1] * $F).max()"],
        "run-time index": ["$V[$I % 3]", "$M[$I % 2, $K % 3]", "$V[($V + $V[::-1] * $F).argmax()]"],
    },
    "V": {
        "arithmetic": ["$V + $V", "$V - $S", "$V * $F", "ops.tanh($V * $V)", "ops.sin($V)"],
        "mixed arithmetic": ["$V * $T", "$V + $K", "$V * $I", "$V * $A", "$V / (1 + $K % 3)"],
        "reduction": ["$M.sum(axis=0)"],
        "matmul": ["$M[:, $E] @ $M"],
        "select": ["ops.where($V > $F, $V, $V)", "ops.maximum($V, $V + $F)", "($V + $F).abs()"],
        "index tensor": ["$V[$J]", "$M[$J % 2, $J]", "$M[$I % 2]"],
        "mixed index": ["$M[$K % 2, $J]", "$M[None, ..., [2, 0, 0]][0, 1]", "$M.T[$J, -1]"],
        "conditional expression": ["($V if $C else $V) * $F"],
        "concat": ["ops.concat([$V[1:], $V[:1]])"],
        "fake-quant": ["ops.FakeQuantPerLayer(4)($V, Tensor([-1.0]), Tensor([0.875]))"],
        "stop_gradient": ["ops.stop_gradient($V) * $V"],
    },
    "M": {
        "arithmetic": ["$M * $F", "$M + $V", "ops.tanh($M * $V)", "ops.stack([$V, $V])"],
        "matmul": ["ops.tanh($M @ $M.T) @ $M"],
        "mixed index": ["$M[:, $J]", "$M[[1, 1], ::-1]"],
    },
    "R": {
        "sparse lookup": [
            "ops.SparseGatherV2()(net.table, $J * 7 % 25, 0)",
            "ops.EmbeddingLookup()(net.table, ($J + $I) % 25, 0)",
        ],
        "plain lookup": ["ops.gather(net.table, $J * 7 % 25, 0)", "net.table[$J + $I]"],
    },
    "I": {"int32": ["$I + 1", "($I + $K) % 4", "$I // 2", "$J[$K % 3] % 3"]},
    "J": {"int32": ["($J + $K) % 3", "$J[$J]"]},
    "K": {
        "int arithmetic": ["$K + $D", "$K * 2 % 5", "($K - 3) // 2", "min($K, 2)"],
        "int of a tensor": ["int($I)", "$I.item()", "int($C)"],
        "conditional expression": ["$K if $C else $K"],
        "and/or": ["$K or 2", "$K and $K"],
    },
    "T": {
        "float arithmetic": ["$T * 0.5", "$T + $F", "$K / 4", "max($T, $F)"],
        "float of a tensor": ["float($S)", "$S.item()"],
        "conditional expression": ["$T if $C else $F"],
    },
    "C": {
        "tensor condition": ["$S > $F", "$S < $V.mean() + $F", "$V.sum() > $F", "$V[$E] <= $F"],
        "int condition": ["$I > 1", "$I % 2 == 0", "$I != $K", "$I"],
        "any/all": ["($V > $F).any()", "($V < $F).all()", "any([$S > $F, $S < $F])"],
        "Python condition": ["$K < 2", "$K % 2 == 1", "$T > $F * 1.01"],
        "and/or": ["$C and $C", "$C or $C"],
        "not": ["not $C"],
        "chained comparison": ["-0.61 < $S < 0.83", "0 < $I <= $K + 1"],
    },
}

SHARED = {
    "S": {
        "basic index": ["$V[$E]", "$M[1, -1]", "$V[$K % 3 - 3]"],
        "conditional expression": ["$newS if $C else $newS"],
    },
    "V": {
        "basic index": ["$M[$K % 2]", "$V[::-1]", "$M.T[:, 0]", "$M.reshape(6)[1::2]"],
        "conditional expression": ["$newV if $C else $newV"],
    },
    "M": {"basic index": ["$M[::-1]", "$M.reshape(3, 2).T"]},
}

# Their arguments are new, as a function that gets one tensor by two names is not compiled.
CALLS = {
    "S": {"call": ["$funS($newV)"], "nested jit": ["jit($funS)($newV)"]},
    "V": {
        "call": ["$funV($newV)"],
        "recompute": ["recompute($funV, $newV)"],
        "vmap": ["vmap($pureS, 1)($newM[[0, 1, 1]])"],
    },
    "M": {
        "vmap": ["vmap($pureV)($newM)", "vmap($pureV, 0, 1)($newM).T * $F"],
    },
}

DERIVATIVES = {
    "S": {"jvp": ["jvp($innerS, $newV, $newV)[1]"]},
    "V": {
        "grad": ["grad($innerS)($newV)", "grad($innerV)($newV)"],
        "jvp": ["jvp($innerV, $newV, $newV)[1]"],
        "vjp": ["vjp($innerV, $newV)[1]($newV)[0]"],
        "jacobian": ["jacrev($flatV)($newV)[$K % 3] * $F", "jacfwd($flatV)($newV).sum(axis=1)"],
    },
    "M": {"vmap of grad": ["vmap(grad($flatS))($newM)"]},
}

VIEWS = {
    "V": ["$placeM[$K % 2]", "$placeM.T[:, 1]", "$placeM.reshape(6)[::2]", "$placeV[::-1]"],
    "M": ["$placeM[::-1]", "$placeM[:, ::-1]", "$placeM.reshape(3, 2).T"],
    "S": ["$placeV[$K % 3]", "$placeM[0, 2]"],
}

REBINDINGS = {
    "assignment": ["$varV = $newV", "$varS = $newS", "$varM = $newM", "$varI = $newI"],
    "augmented assignment": ["$varV += $V", "$varV *= ops.sin($S)", "$varS -= $S", "$varM += $V"],
    "tuple assignment": ["$varV, $varK = $newV, $K", "$varV, $varV = $newV, $newV"],
    "int counter": ["$varK += 1", "$varK = $K"],
    "float counter": ["$varT *= 0.5", "$varT += $T"],
    "float that becomes a tensor": ["$varA += ops.sin($S)"],
}

WRITES = {
    "item assignment": ["$placeV[$E] = $S", "$placeM[0] = $V", "$placeV[-1] *= $S"],
    "slice assignment": ["$placeV[1:] = $V[:2]", "$placeM[:, ::2] = $T", "$placeM[..., 1] += $S"],
    "run-time index assignment": [
        "$placeV[$K % 3] = $S",
        "$placeV[$I % 3] += $S",
        "$placeM[$I % 2, 1:] = $V[:2]",
    ],
    "index tensor assignment": [
        "$placeV[$J] = $V",
        "$placeV[$J] += $V",
        "$placeM[:, $J] = $M",
        "$placeM[$J % 2, $J] = $V",
    ],
    "mask assignment": [
        "$placeV[$V > $F] = $S",
        "$placeM[$M < $F] = $F",
        "$placeM[$M[:, 0] > $F] = $V",
        "$placeV.masked_fill_($V > $F, $F)",
    ],
    "in-place method": [
        "$placeV.add_($V)",
        "$placeV.mul_(ops.sin($V))",
        "$placeM.sub_($V)",
        "$placeV.tanh_()",
        "$placeV.copy_($V)",
        "$placeS.add_($S)",
    ],
}

EFFECTS = {
    "assign": ["ops.assign(net.w, $V)", "ops.assign(net.p, $M)"],
    "assign_add": ["ops.assign_add(net.w, $V)", "net.w += $V", "net.p *= ops.sin($S)"],
    "scatter": [
        "ops.scatter_update(net.w, $J % 3, $V)",
        "ops.scatter_add(net.w, $J % 3, $V)",
        "ops.scatter_add(net.p, $J[:2] % 2, $M)",
    ],
    "parameter item": ["net.w[$K % 3] = $S", "net.p[$D % 2].add_($V)"],
    "print": ["print('at', $D, $V)", "print($K, $I)", 'print(f"got {$S:.8f} and {$K}")'],
}

# Each of a step's rows has a gradient, so that the oracle can tell from it which are listed.
LOSSES = [
    "ops.sin($R @ ops.sin({0})).sum()",
    "ops.sin($R + {0}).sum() * $F + ops.tanh($R * 0.3 + {0}).mean()",
]
OPTIMIZERS = {
    "SGD": "",
    "Momentum": "momentum=0.5",
    "Adagrad": "accum=0.125",
    "ProximalAdagrad": "accum=0.125",
    "Adam": "beta1=0.5, beta2=0.75, eps=0.125",
    "LazyAdam": "beta1=0.5, beta2=0.75, eps=0.125",
}

# The derivatives that each takes, whether `main` may have effects, and the body of `entry`.
ENTRIES = {
    "plain entry": (0, True, ["return main(x, m, n, idx, data)"]),
    "grad of arguments": (
        1,
        True,
        [
            "return value_and_grad(main, (0, 1), has_aux=True)(x, m, n, idx, data)",
            "return value_and_grad(main)(x, m, n, idx, data)",
        ],
    ),
    "grad of weights": (
        1,
        True,
        [
            "return value_and_grad(main, 0, net.w)(x, m, n, idx, data)",
            "return value_and_grad(main, None, (net.w, net.p), True)(x, m, n, idx, data)",
        ],
    ),
    "training step": (
        1,
        False,
        [
            "out, slopes = value_and_grad(main, None, (net.table,), True)(x, m, n, idx, data)\n"
            "net.optimizer(slopes)\n"
            "return out",
            "return value_and_grad(main, 0, (net.table,), True)(x, m, n, idx, data)",
        ],
    ),
    "jvp of entry": (
        1,
        True,
        ["return jvp(lambda u, v: main(u, v, n, idx, data), (x, m), (ops.sin(x), m * m))"],
    ),
    "vjp of entry": (
        1,
        True,
        [
            "out, back = vjp(lambda u: main(u, m * 1, n, idx, data), x)\n"
            "return out, back(ops.sin(out[0]), ops.tanh(out[1]))"
        ],
    ),
    "second-order grad": (
        2,
        True,
        [
            "slope = grad(lambda u: main(u, m * 1, n, idx, data))\n"
            "return value_and_grad(lambda u: ops.tanh(slope(u * 1)).sum())(x)",
            "return jvp(grad(lambda u: main(u, m * 1, n, idx, data)), x, ops.sin(x))",
        ],
    ),
    "vmap of entry": (
        0,
        False,
        [
            "return vmap(lambda u, k: main(u, m * 1, k, idx, data))(m + x, idx[:2] % 4)",
            "return vmap(lambda u: main(u, m * 1, n, idx, data), 1, 0)((m + x).T)",
        ],
    ),
    "grad of vmap": (
        1,
        False,
        ["return value_and_grad(vmap(lambda u: main(u, m * 1, n, idx, data)))(m + x)"],
    ),
}
